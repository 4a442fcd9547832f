{{/* The parts that all of the chart's pods share. */}}
{{- define "accelkit.name" -}}
{{- .Release.Name | replace "." "-" | trunc 40 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the root and the component. */}}
{{- define "accelkit.labels" -}}
app.kubernetes.io/name: accelkit
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "accelkit.pod" -}}
enableServiceLinks: false
securityContext:
  seccompProfile: {type: RuntimeDefault}
  {{- with .Values.deviceGroups }}
  supplementalGroups: {{ toJson . }}
  {{- end }}
tolerations:
  - {key: {{ include "accelkit.resource" . | quote }}, operator: Exists, effect: NoSchedule}
  - {key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}
  {{- range .Values.tolerations }}
  - {{ toJson . }}
  {{- end }}
{{- range $key := list "imagePullSecrets" "runtimeClassName" "priorityClassName" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "accelkit.container" -}}
{{- $repository := required "Set image.repository to where you pushed the image that scripts/image built." .Values.image.repository -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "accelkit.env" -}}
- name: ACCELKIT_HOST
  valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
- {name: HOME, value: /tmp}
{{- range .Values.env }}
- {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "accelkit.unprivileged" -}}
readOnlyRootFilesystem: true
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end -}}

{{/* Only NVIDIA's device nodes are open to everyone. The others need their group, or else root. */}}
{{- define "accelkit.privileged" -}}
{{- $user := ternary 65532 0 (or (eq .Values.vendor "nvidia") (not (empty .Values.deviceGroups))) -}}
readOnlyRootFilesystem: true
runAsUser: {{ $user }}
runAsGroup: {{ $user }}
privileged: true
{{- end -}}
