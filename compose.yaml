# The appliance with a local model and screener, so that no model provider sees what members write.
# Put TELEGRAM_BOT_TOKEN=… in .env, or enter it in the console; then `docker compose up -d`.
name: appliance

services:
  appliance:
    build: .
    image: appliance
    # The image is your own build, whatever a registry may have under that name.
    pull_policy: build
    restart: unless-stopped
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ports: ["127.0.0.1:8081:8081"]
    volumes: ["data:/data"]
    environment:
      TELEGRAM_BOT_TOKEN: ${TELEGRAM_BOT_TOKEN:-}
      APPLIANCE_MODEL__URL: http://ollama:11434/v1
      APPLIANCE_MODEL__NAME: ${MODEL:-llama3.2}
      APPLIANCE_MODEL__CONCURRENCY: "1"
      APPLIANCE_SAFETY__URL: http://ollama:11434/api/chat
      APPLIANCE_SAFETY__MODEL: ${SCREENER:-llama-guard3:1b}
    depends_on:
      models: {condition: service_completed_successfully}

  ollama:
    image: docker.io/ollama/ollama
    restart: unless-stopped
    volumes: ["models:/root/.ollama"]
    environment:
      # Room for model.context_tokens and model.reply_tokens. Ollama's default on a small server is 4096.
      # Less saves memory: the appliance asks what it holds, and sends less history.
      OLLAMA_CONTEXT_LENGTH: "16384"
    healthcheck:
      test: [CMD, ollama, list]
      interval: 10s
      start_period: 30s

  # Downloads whichever of the two is missing, and exits.
  models:
    image: docker.io/ollama/ollama
    entrypoint: [sh, -ec, 'for model; do ollama show "$$model" >/dev/null 2>&1 || ollama pull "$$model"; done', sh]
    command: ["${MODEL:-llama3.2}", "${SCREENER:-llama-guard3:1b}"]
    environment:
      OLLAMA_HOST: ollama:11434
    depends_on:
      ollama: {condition: service_healthy}

volumes:
  data:
  models:
