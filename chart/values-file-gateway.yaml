# Takes the place of the file server in ARK's file-gateway, on the gateway's volume.
# docs/migrating.md has the steps, which also set persistence.existingClaim.

# The gateway's name for its MCPServer, so that the Tools keep theirs.
nameOverride: file-gateway

env:
  # The gateway's bucket. The history and the sessions go beside it, in /data/.fsmcp-aas-files and
  # /data/.sessions-aas-files, where the gateway does not serve them.
  BASE_DATA_DIR: /data/aas-files

# The gateway's user, so that each can change the other's files.
podSecurityContext:
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000

# A ReadWriteOnce volume can be mounted on one node only.
affinity:
  podAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - topologyKey: kubernetes.io/hostname
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: file-gateway
            app.kubernetes.io/component: versitygw
