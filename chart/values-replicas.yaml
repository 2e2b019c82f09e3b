# Three replicas, any of which serves any session. First make the Secret:
#   kubectl create secret generic fsmcp-store --from-literal=url=redis://:PASSWORD@valkey:6379/0
replicaCount: 3

sessionStore:
  existingSecret: fsmcp-store

persistence:
  accessMode: ReadWriteMany
  # Name a class of your cluster that gives ReadWriteMany. docs/scaling.md says what it must guarantee.
  storageClass: nfs
  size: 100Gi

env:
  MAX_SESSIONS: 100000
  LOG_FORMAT: json

resources:
  requests:
    cpu: 500m

autoscaling:
  # If true, this takes the place of replicaCount.
  enabled: false
  minReplicas: 3
  maxReplicas: 10
