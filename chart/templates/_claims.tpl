{{/* The name of the claim that the pod mounts. Empty if it has none. */}}
{{- define "fsmcp.claim" -}}
{{- if .Values.persistence.existingClaim }}
  {{- .Values.persistence.existingClaim }}
{{- else if .Values.persistence.enabled }}
  {{- (include "fsmcp.inherited" . | fromJson).claim | default (print (include "fsmcp.fullname" .) "-data") }}
{{- end }}
{{- end }}

{{/* Not empty if the mounted claim is the release's own, and not one that someone else made. */}}
{{- define "fsmcp.ownsClaim" -}}
{{- $name := include "fsmcp.claim" . }}
{{- $live := include "fsmcp.live" . | fromJson }}
{{- $usual := print (include "fsmcp.fullname" .) "-data" }}
{{- $owns := and (eq $name $usual) (not .Values.persistence.existingClaim) }}
{{- range $live.claims }}
  {{- $owns = or $owns (eq .metadata.name $name) }}
{{- end }}
{{- /* With no cluster to ask, the name must tell. Argo CD would prune ARK's claim if it were only mounted. */}}
{{- if not $live.connected }}
  {{- $arks := print (include "fsmcp.usualFullname" (list .Release.Name "filesystem-mcp-server")) "-data" }}
  {{- $owns = has $name (list $usual $arks) }}
{{- end }}
{{- if $owns }}true{{ end }}
{{- end }}

{{/*
The release's claims that the pod no longer mounts, as JSON under `claims`.
They stay in the release: Helm would delete an unmarked one that left it, and cannot roll back to one that did.
*/}}
{{- define "fsmcp.formerClaims" -}}
{{- $former := list }}
{{- range (include "fsmcp.live" . | fromJson).claims }}
  {{- $marks := .metadata.annotations }}
  {{- /* One that was never bound holds nothing, and `helm --wait` would wait for it in vain. */}}
  {{- $unused := and (not .spec.volumeName) (eq (get $marks "helm.sh/resource-policy") "keep") (not (hasKey $marks "fsmcp/inherited")) }}
  {{- if and (ne .metadata.name (include "fsmcp.claim" $)) (not $unused) }}
    {{- $former = append $former . }}
  {{- end }}
{{- end }}
{{- toJson (dict "claims" $former) }}
{{- end }}

{{- define "fsmcp.claimAnnotations" -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- with include "fsmcp.inherited" . | fromJson }}
fsmcp/inherited: {{ toJson . | quote }}
{{- end }}
{{- end }}

{{/* Takes a claim from the cluster, and gives the spec that leaves it as it is, as JSON. */}}
{{- define "fsmcp.unchangedSpec" -}}
{{- $spec := pick .spec "accessModes" "resources" }}
{{- /* Only what Helm set. A rollback would try to remove a class that the cluster filled in, and be refused. */}}
{{- range .metadata.managedFields }}
  {{- if and (hasPrefix "helm" .manager) (hasKey (dig "fieldsV1" "f:spec" dict .) "f:storageClassName") }}
    {{- $_ := set $spec "storageClassName" $.spec.storageClassName }}
  {{- end }}
{{- end }}
{{- toJson $spec }}
{{- end }}

{{/* A quantity such as 10Gi, in bytes. */}}
{{- define "fsmcp.bytes" -}}
{{- $unit := regexFind "[kKMGTPE]i?$" . }}
{{- $bytes := trimSuffix $unit . | float64 }}
{{- range until (get (dict "K" 1 "M" 2 "G" 3 "T" 4 "P" 5 "E" 6) (trunc 1 $unit | upper) | int) }}
  {{- $bytes = mulf $bytes (hasSuffix "i" $unit | ternary 1024 1000) }}
{{- end }}
{{- int64 $bytes }}
{{- end }}
