# An agent with the file tools, on ARK's default model.
# set_base_directory is left out on purpose: the Query chooses the workspace, and the model cannot leave it.
apiVersion: ark.mckinsey.com/v1alpha1
kind: Agent
metadata:
  name: filesystem
spec:
  description: Reads, writes and searches the files of one workspace
  prompt: |
    You work on the files in your workspace. Paths are relative to it.
    Look before you change anything, and edit a file rather than writing it again.
    When a tool answers with an error, do what the error suggests.
  tools:
    - {type: mcp, name: mcp-filesystem-tree}
    - {type: mcp, name: mcp-filesystem-list-directory}
    - {type: mcp, name: mcp-filesystem-search-files}
    - {type: mcp, name: mcp-filesystem-search-content}
    - {type: mcp, name: mcp-filesystem-read-file}
    - {type: mcp, name: mcp-filesystem-read-multiple-files}
    - {type: mcp, name: mcp-filesystem-get-file-info}
    - {type: mcp, name: mcp-filesystem-write-file}
    - {type: mcp, name: mcp-filesystem-edit-file}
    - {type: mcp, name: mcp-filesystem-replace-in-files}
    - {type: mcp, name: mcp-filesystem-create-directory}
    - {type: mcp, name: mcp-filesystem-move-file}
    - {type: mcp, name: mcp-filesystem-copy-file}
    - {type: mcp, name: mcp-filesystem-delete-file}
    - {type: mcp, name: mcp-filesystem-list-changes}
    - {type: mcp, name: mcp-filesystem-undo-change}
