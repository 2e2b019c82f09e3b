{{- if include "fsmcp.ownsClaim" . }}
{{- $volume := .Values.persistence }}
{{- $spec := dict "accessModes" (list $volume.accessMode) "resources" (dict "requests" (dict "storage" $volume.size)) }}
{{- with $volume.storageClass }}
  {{- $_ := set $spec "storageClassName" . }}
{{- end }}
{{- range (include "fsmcp.live" . | fromJson).claims }}
  {{- /* Of a claim that exists, only the size can change, and only upwards. */}}
  {{- if eq .metadata.name (include "fsmcp.claim" $) }}
    {{- $spec = include "fsmcp.unchangedSpec" . | fromJson }}
    {{- if and $volume.storageClass (eq $volume.storageClass (toString .spec.storageClassName)) }}
      {{- $_ := set $spec "storageClassName" $volume.storageClass }}
    {{- end }}
    {{- $wanted := include "fsmcp.bytes" (toString $volume.size) | int64 }}
    {{- if gt $wanted (include "fsmcp.bytes" .spec.resources.requests.storage | int64) }}
      {{- $_ := set $spec.resources.requests "storage" $volume.size }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "fsmcp.claim" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" . | nindent 4 }}
  # The files outlive the release, and a new install under the same name takes them up again.
  annotations: {{- include "fsmcp.claimAnnotations" . | nindent 4 }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- range (include "fsmcp.formerClaims" . | fromJson).claims }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ quote .metadata.name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- toYaml .metadata.labels | nindent 4 }}
  annotations: {{- include "fsmcp.claimAnnotations" $ | nindent 4 }}
spec: {{- include "fsmcp.unchangedSpec" . | fromJson | toYaml | nindent 2 }}
{{- end }}
