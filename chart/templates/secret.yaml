{{- /*
Helm makes this Secret in a hook, which keeps it out of the revisions: a rollback would bring a revoked token back.
*/}}
{{- define "fsmcp.secret" -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "fsmcp.labels" .root | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
type: Opaque
{{- with .token }}
data:
  token: {{ b64enc . | quote }}
  authorization: {{ print "Bearer " . | b64enc | quote }}
{{- end }}
{{- end }}

{{- $live := include "fsmcp.live" . | fromJson }}
{{- $own := include "fsmcp.ownSecret" . }}
{{- $wanted := and .Values.auth.token.enabled (not .Values.auth.token.existingSecret) }}

{{- if not $live.connected }}
  {{- if $wanted }}
    {{- include "fsmcp.secret" (dict "root" . "name" $own "token" (include "fsmcp.token" .)) }}
  {{- end }}
{{- else }}
  {{- /* In a rename, the Deployment that is there tells the Secret's former name. */}}
  {{- $names := list $own }}
  {{- range $live.deployments }}
    {{- $names = append $names (print .metadata.name "-token") }}
  {{- end }}
  {{- range $name := uniq $names }}
    {{- $found := lookup "v1" "Secret" $.Release.Namespace $name }}
    {{- $ours := eq (dig "metadata" "labels" "app.kubernetes.io/instance" "" $found) $.Release.Name }}
    {{- $token := "" }}
    {{- if and $wanted (eq $name $own) }}
      {{- if and $found (not $ours) (or $.Release.IsInstall (not (dig "data" "token" "" $found))) }}
        {{- fail (printf "The Secret %s is not this release's. Name it in auth.token.existingSecret, or delete it" $name) }}
      {{- end }}
      {{- $token = include "fsmcp.token" $ }}
    {{- else if and $ours (ne $name $.Values.auth.token.existingSecret) }}
      {{- /* Out of use, it gets a token that nobody knows. A rollback then finds a Secret, but not the old token. */}}
      {{- $token = randAlphaNum 48 }}
    {{- end }}

    {{- if $token }}
      {{- $hooked := dig "metadata" "annotations" "helm.sh/hook" "" $found }}
      {{- /* Only when needed: a hook deletes the Secret first, and ARK drops the Tools if it polls just then. */}}
      {{- if not (and $hooked (eq (dig "data" "authorization" "" $found | b64dec) (print "Bearer " $token))) }}
        {{- /* `keep` stops Helm from deleting it when the revision before had it as an ordinary resource. */}}
        {{- $make := dict "helm.sh/hook" "pre-install,pre-upgrade" "helm.sh/resource-policy" "keep" }}
---
{{ include "fsmcp.secret" (dict "root" $ "name" $name "token" $token "annotations" $make) }}
      {{- end }}
      {{- /* An uninstall leaves what hooks made. This one takes the Secret's place, and is then deleted. */}}
      {{- $remove := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
---
{{ include "fsmcp.secret" (dict "root" $ "name" $name "annotations" $remove) }}
    {{- end }}
  {{- end }}
{{- end }}
