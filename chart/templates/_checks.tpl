{{/* Refuses values that are valid one by one, but together would lose files, open the server or never start. */}}
{{- define "fsmcp.checks" -}}
{{- $settings := include "fsmcp.settings" . | fromJson }}
{{- $store := .Values.sessionStore.existingSecret }}

{{- if include "fsmcp.several" . }}
  {{- $cause := .Values.autoscaling.enabled | ternary "autoscaling.enabled" "replicaCount above 1" }}
  {{- if not $store }}
    {{- fail (print $cause " needs sessionStore.existingSecret: pods cannot share a session file, so each would refuse the others' sessions. See docs/scaling.md") }}
  {{- end }}
  {{- if not (include "fsmcp.rolling" .) }}
    {{- fail (print $cause " needs persistence.enabled and persistence.accessMode=ReadWriteMany: every pod must see the same files") }}
  {{- end }}
{{- end }}
{{- if and (gt (int $settings.WORKERS) 1) (not $store) }}
  {{- fail "env.WORKERS above 1 needs sessionStore.existingSecret: processes cannot share a session file" }}
{{- end }}
{{- if .Values.autoscaling.enabled }}
  {{- if gt (int .Values.autoscaling.minReplicas) (int .Values.autoscaling.maxReplicas) }}
    {{- fail "autoscaling.minReplicas is above autoscaling.maxReplicas" }}
  {{- end }}
  {{- if not (dig "requests" "cpu" "" (.Values.resources | default dict)) }}
    {{- fail "autoscaling.enabled needs resources.requests.cpu: the target is a share of it" }}
  {{- end }}
{{- end }}

{{- $mount := include "fsmcp.mountPath" . }}
{{- if regexMatch "^/(tmp|opt|etc|(bin|dev|lib|proc|sys|usr|etc/fsmcp|opt/fsmcp)(/.*)?)?$" $mount }}
  {{- fail (print "env.BASE_DATA_DIR: a volume at " $mount " would hide a part of the image. Choose /data or a folder in it") }}
{{- end }}
{{- if and $settings.SESSION_FILE (not (hasPrefix (print $mount "/") (clean $settings.SESSION_FILE))) }}
  {{- fail (print "env.SESSION_FILE must be on the volume, which is mounted at " $mount ". Leave it empty to follow env.BASE_DATA_DIR") }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if or (hasKey $settings (upper .name)) (has (upper .name) (list "SESSION_FILE" "SESSION_STORE_URL" "WORKERS" "AUTH_TOKEN")) }}
    {{- fail (print "extraEnv: the chart must know the value of " .name ", so set it under env, auth or sessionStore") }}
  {{- end }}
{{- end }}

{{- if not (has (list $settings.AUTH_JWKS_URL $settings.AUTH_ISSUER $settings.AUTH_AUDIENCE | compact | len) (list 0 3)) }}
  {{- fail "JWTs need all of env.AUTH_JWKS_URL, env.AUTH_ISSUER and env.AUTH_AUDIENCE" }}
{{- end }}
{{- $credentials := or .Values.auth.token.enabled $settings.AUTH_TOKENS_FILE $settings.AUTH_JWKS_URL }}
{{- if eq (toString $settings.ALLOW_ANONYMOUS) "true" }}
  {{- if $credentials }}
    {{- fail "env.ALLOW_ANONYMOUS has no effect beside credentials. Set auth.token.enabled=false, with no auth.tokensFile and no env.AUTH_JWKS_URL" }}
  {{- end }}
{{- else if not $credentials }}
  {{- fail "auth.token.enabled=false leaves no way in. Set auth.tokensFile.existingSecret or env.AUTH_JWKS_URL, or env.ALLOW_ANONYMOUS=true to let every pod in" }}
{{- else if and .Values.mcpServer.enabled (not .Values.auth.token.enabled) (not (include "fsmcp.ownAuthorization" .)) }}
  {{- fail "auth.token.enabled=false needs an Authorization header in mcpServer.headers, or ARK cannot list the tools" }}
{{- end }}

{{- /* Kubernetes refuses this too, but only after Helm has changed the Deployment to rely on it. */}}
{{- if .Values.persistence.enabled }}
  {{- $claim := lookup "v1" "PersistentVolumeClaim" .Release.Namespace (include "fsmcp.claim" .) }}
  {{- if and $claim (or (include "fsmcp.rolling" .) (not .Values.persistence.existingClaim)) (not (has .Values.persistence.accessMode $claim.spec.accessModes)) }}
    {{- fail (printf "persistence.accessMode is %s, but the claim %s is %s, and that cannot change. Copy its files to a new claim, and name that in persistence.existingClaim" .Values.persistence.accessMode $claim.metadata.name (join ", " $claim.spec.accessModes)) }}
  {{- end }}
{{- end }}

{{- /* Helm deletes a claim that leaves the release, unless it is marked to be kept. One from ARK's chart is not. */}}
{{- if .Release.IsUpgrade }}
  {{- $rendered := and .Values.persistence.enabled (not .Values.persistence.existingClaim) }}
  {{- range (lookup "v1" "PersistentVolumeClaim" .Release.Namespace "").items }}
    {{- $marks := .metadata.annotations | default dict }}
    {{- $ours := eq (get $marks "meta.helm.sh/release-name") $.Release.Name }}
    {{- $server := eq (dig "labels" "app.kubernetes.io/name" "" .metadata) "mcp-filesystem" }}
    {{- $stays := or (eq (get $marks "helm.sh/resource-policy") "keep") (and $rendered (eq .metadata.name (include "fsmcp.claim" $))) }}
    {{- if and $ours $server (not $stays) }}
      {{- fail (printf "This upgrade would delete the claim %s and its files. First run: kubectl -n %s annotate pvc %s helm.sh/resource-policy=keep" .metadata.name $.Release.Namespace .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
