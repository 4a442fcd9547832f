{{- if .Values.monitor.enabled }}
{{- $resources := deepCopy .Values.monitor.resources }}
{{- if eq .Values.vendor "intel" }}
{{- /* It opens every GPU of the node, and is counted apart from them. */}}
{{- $resources = merge (dict "limits" (dict .Values.monitor.intelResource 1)) $resources }}
{{- end }}
{{- /* AMD's plugin has no such resource, and a mounted device node alone may not be opened. */}}
{{- $privileged := or .Values.monitor.privileged (eq .Values.vendor "amd") }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ include "accelkit.name" . }}-monitor
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "accelkit.labels" (list . "monitor") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "accelkit.labels" (list . "monitor") | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels:
        {{- include "accelkit.labels" (list . "monitor") | nindent 8 }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: {{ .Values.monitor.port | quote }}
    spec:
      {{- include "accelkit.pod" . | nindent 6 }}
      automountServiceAccountToken: false
      nodeSelector:
        {{- include "accelkit.nodeSelector" . | trim | nindent 8 }}
      containers:
        - name: monitor
          {{- include "accelkit.container" . | nindent 10 }}
          args:
            - monitor
            - {{ printf "--interval=%v" .Values.monitor.interval | quote }}
            - --listen=$(POD_IP):{{ .Values.monitor.port }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            {{- include "accelkit.allGpus" . | trim | nindent 12 }}
            {{- include "accelkit.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: {{ .Values.monitor.port }}}
          # A restart would hide a hung driver, and lose the count of events. So there is no liveness probe.
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson $resources }}
          securityContext:
            {{- include (ternary "accelkit.privileged" "accelkit.unprivileged" $privileged) . | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
{{- end }}
