# Pins the workspace with a header. It needs no namespace, and even set_base_directory cannot leave it.
apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata:
  name: list-project-b
spec:
  input: Which files are there?
  target:
    type: agent
    name: filesystem
  overrides:
    - resourceType: mcpserver
      labelSelector:
        matchLabels:
          app.kubernetes.io/name: mcp-filesystem
      headers:
        - name: X-Workspace
          value:
            value: project-b
