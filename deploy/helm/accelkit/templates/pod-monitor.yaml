{{- if and .Values.monitor.enabled .Values.monitor.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "accelkit.name" . }}-monitor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "accelkit.labels" (list . "monitor") | nindent 4 }}
    {{- range $label, $value := .Values.monitor.podMonitor.labels }}
    {{ $label | quote }}: {{ $value | toString | quote }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "accelkit.labels" (list . "monitor") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      # The alerts and the dashboard take an instance to be a node, and a pod's address changes.
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
{{- end }}
