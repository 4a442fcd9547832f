{{- with .Values.acceptance }}
{{- if .round }}
{{- $round := kindIs "string" .round | ternary .round (int64 .round | toString) }}
{{- if not .gpus }}
{{- fail "Set acceptance.gpus to the number of cards that each node must have." }}
{{- end }}

{{- $nodes := .nodes }}
{{- if not $nodes }}
{{- $selector := include "accelkit.nodeSelector" $ | fromYaml }}
{{- range $node := (lookup "v1" "Node" "" "").items }}
{{- $matches := true }}
{{- range $label, $value := $selector }}
{{- $labels := $node.metadata.labels | default dict }}
{{- $matches = and $matches (hasKey $labels $label) (eq (get $labels $label) $value) }}
{{- end }}
{{- if $matches }}
{{- $nodes = append $nodes $node.metadata.name }}
{{- end }}
{{- end }}
{{- end }}
{{- if not $nodes }}
{{- fail "No node matches nodeSelector, or no cluster could be asked. Correct it, or list the nodes in acceptance.nodes." }}
{{- end }}

{{- $gpus := dict (include "accelkit.resource" $) (.resourceCount | default .gpus) }}
{{- $job := printf "%s-%s" (include "accelkit.name" $) $round }}
{{- range $node := $nodes }}
{{- /* A pod's name is its Job's and six letters more. `fleet` finds the node in it. */}}
{{- $name := printf "%s-%s" $job (replace "." "-" $node) }}
{{- if gt (len $name) 57 }}
{{- $name = printf "%s-%s" (trunc 48 $name) (sha256sum $name | trunc 8) }}
{{- end }}
{{- with $.Values.acceptance }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | quote }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- include "accelkit.labels" (list $ "acceptance") | nindent 4 }}
    accelkit/round: {{ $round | quote }}
  annotations:
    accelkit/node: {{ $node | quote }}
spec:
  # A second try could turn a failure into a pass.
  backoffLimit: 0
  activeDeadlineSeconds: {{ int64 .deadlineSeconds }}
  template:
    metadata:
      labels:
        {{- include "accelkit.labels" (list $ "acceptance") | nindent 8 }}
        accelkit/round: {{ $round | quote }}
    spec:
      {{- include "accelkit.pod" $ | nindent 6 }}
      automountServiceAccountToken: false
      restartPolicy: Never
      # With nodeName the kubelet would reject the pod while the GPUs are in use. The scheduler waits.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchFields:
                  - {key: metadata.name, operator: In, values: [{{ $node | quote }}]}
      containers:
        - name: burn
          {{- include "accelkit.container" $ | nindent 10 }}
          args:
            - burn
            - {{ .duration | toString | quote }}
            - --full
            - --json
            - --devices={{ $.Values.vendor }}
            - --expect={{ int64 .gpus }}
            # One seed lets `fleet` compare the nodes' checksums.
            - --seed={{ adler32sum $job }}
            {{- range .args }}
            - {{ toString . | quote }}
            {{- end }}
          env:
            - {name: ACCELKIT_JOB, value: {{ $job | quote }}}
            {{- include "accelkit.env" $ | nindent 12 }}
          resources: {{ merge (dict "limits" (deepCopy $gpus)) .resources | toJson }}
          securityContext:
            {{- include "accelkit.unprivileged" $ | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - {name: tmp, emptyDir: {}}
        # The vendors' collective libraries need more than a pod's 64 MiB.
        - {name: shm, emptyDir: {medium: Memory}}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
