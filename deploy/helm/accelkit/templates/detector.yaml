{{- if .Values.detector.enabled }}
{{- $name := printf "%s-detector" (include "accelkit.name" .) }}
{{- $labels := include "accelkit.labels" (list . "detector") }}
{{- /* A node has one of Intel's monitoring resource, and `monitor` comes first. */}}
{{- $isIntel := eq .Values.vendor "intel" }}
{{- $privileged := or .Values.monitor.privileged (eq .Values.vendor "amd") (and $isIntel .Values.monitor.enabled) }}
{{- $resources := deepCopy .Values.detector.resources }}
{{- if and $isIntel (not $privileged) }}
{{- $resources = merge (dict "limits" (dict .Values.monitor.intelResource 1)) $resources }}
{{- end }}
{{- $plugin := tpl (.Files.Get "files/plugin.json") . }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
data:
  plugin.json: {{ toJson $plugin }}
  {{- with .Values.detector.spec }}
  spec.toml: {{ toJson . }}
  {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- $labels | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: 10%}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
      annotations:
        # The detector reads its plugin once. `check` reads the specification each time.
        checksum/plugin: {{ sha256sum $plugin | quote }}
    spec:
      {{- include "accelkit.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      nodeSelector:
        {{- include "accelkit.nodeSelector" . | trim | nindent 8 }}
      # The detector runs in our image, where `check` has the vendor's libraries.
      initContainers:
        - name: copy
          image: {{ .Values.detector.image | quote }}
          command: [cp, /node-problem-detector, /detector/]
          resources: {{ toJson .Values.detector.resources }}
          securityContext:
            {{- include "accelkit.unprivileged" . | nindent 12 }}
          volumeMounts:
            - {name: detector, mountPath: /detector}
      containers:
        - name: detector
          {{- include "accelkit.container" . | nindent 10 }}
          command: [/detector/node-problem-detector]
          args:
            - --config.custom-plugin-monitor=/etc/accelkit/plugin.json
            - --event-namespace={{ .Release.Namespace }}
            - --port=0
            - --prometheus-port=0
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- include "accelkit.allGpus" . | trim | nindent 12 }}
            {{- include "accelkit.env" . | nindent 12 }}
          resources: {{ toJson $resources }}
          securityContext:
            {{- include (ternary "accelkit.privileged" "accelkit.unprivileged" $privileged) . | nindent 12 }}
          volumeMounts:
            - {name: detector, mountPath: /detector, readOnly: true}
            - {name: config, mountPath: /etc/accelkit, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: detector, emptyDir: {}}
        - {name: config, configMap: {name: {{ $name }}}}
        - {name: tmp, emptyDir: {}}
{{- end }}
