name: "__name__"
mcp:
  servers:
    - name: "__name__"
      service: "__name__"
      headers:
        Authorization: "Bearer {password}"
      # Members get only these. Whatever the model passes to one leaves their private conversation.
      tools: [add_note, read_notes]
