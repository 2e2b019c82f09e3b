openapi: 3.1.0
info: {title: Shop, version: 2024-01-01}
servers: [{url: "https://never-called.invalid"}]
paths:
  x-note: not a path
  /items:
    get:
      operationId: items.list-all
      summary: List items
      parameters:
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: ids, in: query, explode: false, schema: {type: array, items: {type: integer}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: where, in: query, content: {application/json: {schema: {type: object}}}}
        - {name: "page[size]", in: query, schema: {type: [integer, "null"], enum: [10, 20]}}
        - {name: on, in: query, schema: {type: boolean}}
        - {name: country, in: query, schema: {type: string, enum: [NO, 12:30, 2024-01-01, null]}}
        - {name: model_config, in: query, schema: {anyOf: [{type: "null"}, {type: number}]}}
        - {name: X-Trace, in: header, schema: {type: string}}
        - {name: X-Key, in: header, required: true, schema: {type: string}}
        - {name: Host, in: header, schema: {type: string}}
        - {name: X-HTTP-Method-Override, in: header, schema: {type: string}}
    post:
      operationId: createItem
      requestBody: {$ref: "#/components/requestBodies/Item"}
  /items/{id}:
    parameters:
      - $ref: "parts/common.yaml#/parameters/id"
      - {name: fields, in: query, description: Shared, schema: {type: string}}
    get:
      operationId: getItem
      parameters:
        - {name: fields, in: query, description: Its own, schema: {type: string}}
    put:
      operationId: replaceItem
      requestBody: {$ref: "#/paths/~1items/post/requestBody"}
  /reports/{year}{suffix}#yearly:
    get: {}
  /do/{what}:
    get: {operationId: do}
    post: {operationId: submit}
  /tags:
    put:
      operationId: setTags
      requestBody: {required: true, content: {application/vnd.shop+json: {schema: {type: array, items: {type: string}}}}}
  /login:
    post:
      operationId: login
      requestBody:
        content:
          application/x-www-form-urlencoded: {schema: {properties: {user: {type: string, required: true}}}}
  /pay:
    post:
      operationId: pay
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - {required: [kind, card], properties: {kind: {enum: [card]}, card: {type: string}}}
                - {required: [kind, iban], properties: {kind: {enum: [bank]}, iban: {type: string}}}
  /photos:
    post:
      operationId: upload
      requestBody: {required: true, content: {multipart/form-data: {}}}
  /broken:
    get: {operationId: dangling, parameters: [{$ref: "#/nowhere"}]}
    put: {operationId: remote, parameters: [{$ref: "https://never-called.invalid/p.json"}]}
    post: {operationId: circular, parameters: [{$ref: "#/paths/~1broken/post/parameters/0"}]}
    delete: {operationId: malformed, parameters: [5]}
components:
  requestBodies:
    Item: {required: true, content: {application/json: {schema: {$ref: "#/components/schemas/Item"}}}}
  schemas:
    Item:
      allOf:
        - $ref: "parts/common.yaml#/Named"
        - $ref: "#/components/schemas/Item"
        - required: [created]
          properties:
            id: {type: integer}
            created: {type: string, readOnly: true}
            parts: {type: array, items: {$ref: "#/components/schemas/Item"}}
            size: {oneOf: [{type: string}, {type: integer}]}
            404: {type: string}
