# Chooses the workspace before the model's first turn. The folder is made if it is missing.
apiVersion: ark.mckinsey.com/v1alpha1
kind: Query
metadata:
  name: write-in-project-a
  annotations:
    # The key is <namespace>/<MCPServer>. ARK ignores a key that names no server, and the agent then gets the
    # shared base. REQUIRE_WORKSPACE turns that into an error.
    ark.mckinsey.com/mcp-server-settings: |
      {"default/mcp-filesystem": {"toolCalls": [{"name": "set_base_directory", "arguments": {"path": "project-a"}}]}}
spec:
  input: Write a plan for a team lunch to plan.md, then list the files.
  target:
    type: agent
    name: filesystem
