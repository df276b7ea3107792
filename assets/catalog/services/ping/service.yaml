name: ping
description: The smallest sidecar. It shows that tools reach the Connector.
image: appliance-ping:latest
port: 8080
client_env:
  PING_URL: "http://{host}:{port}/mcp"
  PING_TOKEN: "{password}"
healthcheck: wget -Y off -q -O /dev/null http://127.0.0.1:8080/health
