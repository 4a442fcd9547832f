{{/* What the vendor's device plugin calls a GPU, and what its operator labels a node with. */}}
{{- define "accelkit.resource" -}}
{{- $usual := dict "nvidia" "nvidia.com/gpu" "amd" "amd.com/gpu" "intel" "gpu.intel.com/xe" -}}
{{- .Values.acceptance.resource | default (get $usual .Values.vendor) -}}
{{- end -}}

{{- define "accelkit.nodeSelector" -}}
{{- $usual := dict
  "nvidia" "nvidia.com/gpu.present"
  "amd" "feature.node.kubernetes.io/amd-gpu"
  "intel" "intel.feature.node.kubernetes.io/gpu" -}}
{{- range $label, $value := .Values.nodeSelector | default (dict (get $usual .Values.vendor) "true") }}
{{ $label | quote }}: {{ $value | toString | quote }}
{{- end }}
{{- end -}}

{{/* The variables with which NVIDIA's runtime shows every GPU, and the scheduler gives up none. */}}
{{- define "accelkit.allGpus" -}}
{{- if eq .Values.vendor "nvidia" }}
- {name: NVIDIA_VISIBLE_DEVICES, value: all}
{{- if .Values.monitor.privileged }}
- {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
{{- end }}
{{- end }}
{{- end -}}
