# yaml-language-server: $schema=../../service.schema.json
name: "__name__"
image: appliance-__name__:latest
port: 8080
client_env:
  __NAME___URL: "http://{host}:{port}/mcp"
  __NAME___TOKEN: "{password}"
healthcheck: wget -Y off -q -O /dev/null http://127.0.0.1:8080/health
