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
{{- with $settings.STATE_DIR }}
  {{- $onVolume := hasPrefix (print $mount "/") (clean .) }}
  {{- range $.Values.extraVolumeMounts }}
    {{- $onVolume = or $onVolume (hasPrefix (print (clean .mountPath) "/") (print (clean $settings.STATE_DIR) "/")) }}
  {{- end }}
  {{- if not $onVolume }}
    {{- fail (print "env.STATE_DIR must be on the volume, which is mounted at " $mount ", or on one of extraVolumeMounts") }}
  {{- end }}
{{- end }}
{{- range .Values.extraEnv }}
  {{- if or (hasKey $settings (upper .name)) (has (upper .name) (list "SESSION_FILE" "STATE_DIR" "SESSION_STORE_URL" "WORKERS" "AUTH_TOKEN")) }}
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

{{- /* Kubernetes refuses these too, but only after Helm has changed the Deployment to rely on them. */}}
{{- with include "fsmcp.claim" . }}
  {{- $volume := $.Values.persistence }}
  {{- $claim := lookup "v1" "PersistentVolumeClaim" $.Release.Namespace . }}
  {{- $owned := include "fsmcp.ownsClaim" $ }}
  {{- $remedy := "and that cannot change. Copy its files to a new claim, and name that in persistence.existingClaim" }}
  {{- $modeMatters := or (include "fsmcp.rolling" $) (and $owned (ne $volume.accessMode "ReadWriteOnce")) }}
  {{- if and $claim $modeMatters (not (has $volume.accessMode $claim.spec.accessModes)) }}
    {{- fail (printf "persistence.accessMode is %s, but the claim %s is %s, %s" $volume.accessMode . (join ", " $claim.spec.accessModes) $remedy) }}
  {{- end }}
  {{- $class := dig "spec" "storageClassName" "" $claim }}
  {{- if and $class $volume.storageClass (not $volume.existingClaim) $owned (ne $class $volume.storageClass) }}
    {{- fail (printf "persistence.storageClass is %s, but the claim %s has %s, %s" $volume.storageClass . $class $remedy) }}
  {{- end }}
{{- end }}
{{- end }}
