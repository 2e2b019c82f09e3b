parameters:
  id: {name: id, in: path, required: true, schema: {$ref: "#/Text"}}
Text: &text {type: string}
Named:
  required: [name]
  properties:
    name: {<<: *text, description: What it is called}
