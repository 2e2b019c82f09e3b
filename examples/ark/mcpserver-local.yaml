# Lets ARK in a local cluster use a server on your own machine. Its Tools are named local-filesystem-read-file and so on.
#
#   export AUTH_TOKEN=$(openssl rand -hex 24)
#   kubectl create secret generic local-filesystem --from-literal=authorization="Bearer $AUTH_TOKEN"
#   make run ARGS="--host 0.0.0.0"
apiVersion: ark.mckinsey.com/v1alpha1
kind: MCPServer
metadata:
  name: local-filesystem
spec:
  description: Files on the developer's machine
  transport: http
  timeout: 70s
  address:
    # Docker Desktop's name for the machine. In minikube it is host.minikube.internal, and in kind on Linux the gateway
    # that `docker network inspect kind` shows.
    value: http://host.docker.internal:8080/mcp
  headers:
    - name: Authorization
      value:
        valueFrom:
          secretKeyRef:
            name: local-filesystem
            key: authorization
