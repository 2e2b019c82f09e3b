# A release that began with ARK's chart keeps the names, claim, account and user that it had there, unless a value
# says otherwise. See docs/migrating.md.

# More than 1 needs sessionStore.existingSecret and a ReadWriteMany volume. See values-replicas.yaml.
replicaCount: 1

# `make install` sets the repository and the tag to those that `make build` made.
image:
  repository: localhost/fsmcp
  # Empty means the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Tells the chart that Helm 4 runs with --server-side=false, as in `make install`. It matters only in the upgrade that
# replaces ARK's pod, which can then wait until that pod is gone.
clientSideApply: false

# Names the MCPServer and the Service (<name>-server), and so prefixes every Tool. Empty means mcp-filesystem.
nameOverride: ""
# Names the Deployment, the claim (<fullname>-data) and the rest. Changing either name later starts on a new, empty
# claim, and keeps the old one.
fullnameOverride: ""

# The server's settings. All of docs/settings.md go here, except the secret ones under `auth` and `sessionStore`.
# An unknown name is refused, and an empty value leaves the server's default.
env:
  PORT: 8080
  # The volume is mounted at /data, or at this folder if it lies elsewhere.
  BASE_DATA_DIR: /data
  # Empty means <BASE_DATA_DIR>/sessions/sessions.json. It must be on the volume.
  SESSION_FILE: ""
  # Where the history is kept. Empty means <BASE_DATA_DIR>/.fsmcp. If the base is a folder on an existingClaim, this
  # and the session file go beside it instead, in /data/.fsmcp-<folder> and /data/.sessions-<folder>.
  STATE_DIR: ""
  MAX_SESSIONS: 1000
  # Results go straight into a model's context, so this is far below the server's own default.
  MAX_READ_BYTES: 524288
  # The pod's grace period and the MCPServer's timeout follow this.
  TOOL_TIMEOUT_SECONDS: 60
  # How long a stopping pod keeps serving while traffic moves away. Empty means 5 with rolling updates, else 0.
  SHUTDOWN_DELAY_SECONDS: ""
  # Refuse file tools until a workspace is chosen. Without it, a Query with a misspelt annotation gets the shared base.
  REQUIRE_WORKSPACE: false
  # Withhold every tool that writes, except those in ALLOW_TOOLS.
  READ_ONLY: false
  # ALLOW_TOOLS: [create_directory]
  # DISABLE_TOOLS: [delete_file, undo_change]

  # Lets `kubectl port-forward` in without a token.
  # Turn it off if a sidecar proxy hands other pods' requests to 127.0.0.1.
  AUTH_TRUST_LOOPBACK: true
  # To take JWTs, set all three.
  AUTH_JWKS_URL: ""
  AUTH_ISSUER: ""
  AUTH_AUDIENCE: ""
  # With auth.token.enabled=false and no other credentials, this lets every pod in the cluster in.
  ALLOW_ANONYMOUS: false

  # text or json.
  LOG_FORMAT: text

# Variables that are not settings of the server, such as an adapter's, in Kubernetes' own form.
extraEnv: []

auth:
  # One token for the whole base, which the MCPServer sends.
  token:
    enabled: true
    # Empty means that the chart makes a token and keeps it across upgrades. Name a Secret if you deploy with
    # `helm template` or Argo CD: they cannot see the last token, and would make a new one each time.
    existingSecret: ""
    # In an existing Secret, the key of the token, and the key of "Bearer <token>". ARK cannot add the prefix itself.
    tokenKey: token
    headerKey: authorization
  # Named tokens, each with its own workspace. A change to the Secret applies without a restart.
  tokensFile:
    existingSecret: ""
    key: tokens.json

# Keeps sessions in Valkey or Redis, not in a file. The Secret holds a redis:// or rediss:// URL.
sessionStore:
  existingSecret: ""
  key: url

persistence:
  # If false, and there is no existingClaim, files and sessions go with the pod. No value ever deletes a claim.
  enabled: true
  # A claim can only grow, so a smaller size leaves it as it is.
  size: 10Gi
  # Empty means the cluster's default class.
  storageClass: ""
  # With existingClaim, give that claim's mode: it decides whether pods may overlap.
  accessMode: ReadWriteOnce
  existingClaim: ""
  # Under Argo CD, a Job stops a sync that could prune a claim which is not yet marked to be kept, such as ARK's.
  checkBeforeSync: true

service:
  type: ClusterIP
  port: 8080
  annotations: {}

# Registers the server with ARK. Turn it off in a cluster without ARK.
mcpServer:
  enabled: true
  description: Reads, writes, edits and searches files in a workspace
  pollInterval: 1m
  # Empty means TOOL_TIMEOUT_SECONDS + 10, so that the server's own error reaches the model before ARK gives up.
  timeout: ""
  # More headers, in ARK's form. One named Authorization replaces the chart's.
  headers: []

# The limit holds two conversions of 384 MiB each beside the largest writes. Raise both figures with env.WORKERS.
resources:
  requests:
    cpu: 100m
    memory: 192Mi
  limits:
    memory: 1536Mi

# The timing of the probes. Startup and liveness ask /health, and readiness asks /ready.
startupProbe:
  periodSeconds: 1
  timeoutSeconds: 2
  failureThreshold: 120
livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  periodSeconds: 5
  # /ready takes 2.5 seconds to give up on a stalled volume.
  timeoutSeconds: 4
  failureThreshold: 3

podSecurityContext:
  runAsNonRoot: true
  # A number, or auto: 1000, or what ARK's pod had if this release replaced it. So does null, except on OpenShift,
  # where null leaves the choice to the cluster.
  runAsUser: auto
  runAsGroup: auto
  fsGroup: auto
  # Otherwise each mount walks the whole volume and makes every file group-writable, the session file included.
  # It is Always in the upgrade that replaces ARK's pod, and while fsGroup is null.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# The server never calls Kubernetes, so no token is mounted for this account.
serviceAccount:
  create: false
  # Empty means the fullname if `create` is true, else the namespace's default account.
  name: ""
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty means that several replicas prefer different nodes.
topologySpreadConstraints: []
priorityClassName: ""
extraVolumes: []
extraVolumeMounts: []

# Made only for several replicas. For one, it would protect nothing or block every node drain.
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# Takes the place of replicaCount, and has the same needs.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  # Of resources.requests.cpu.
  targetCPUUtilizationPercentage: 70

networkPolicy:
  enabled: false
  # Who may connect. Add Prometheus's namespace if it scrapes the server.
  from:
    - podSelector: {}
    - namespaceSelector:
        matchLabels:
          kubernetes.io/metadata.name: ark-system

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# A ConfigMap that Grafana's dashboard sidecar finds by these labels.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
