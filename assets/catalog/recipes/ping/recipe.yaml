name: ping
mcp:
  servers:
    - name: ping
      service: ping
      headers:
        Authorization: "Bearer {password}"
      tools: [ping]
