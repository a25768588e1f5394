# The hub. In this folder: ../new-env HOST && docker compose up --detach --wait
name: ppsr-hub

x-party: &party
  env_file: .env
  environment:
    DJANGO_SETTINGS_MODULE: ppsr_site.settings.hub
    # In .env, this names the folder on the host that is mounted here.
    PPSR_CARRY_OVER_DIR: /carry-over
  depends_on:
    migrate: {condition: service_completed_successfully}

services:
  postgres:
    extends: {file: ../services.yaml, service: postgres}
  redis:
    extends: {file: ../services.yaml, service: redis}
  migrate:
    <<: *party
    extends: {file: ../services.yaml, service: migrate}
    command: [ppsr, hub, migrate, --no-input]
    depends_on:
      postgres: {condition: service_healthy, required: false}
      redis: {condition: service_healthy, required: false}
  web:
    <<: *party
    extends: {file: ../services.yaml, service: web}
    ports: ["${PPSR_LISTEN:-127.0.0.1:8002}:8000"]
  batch:
    <<: *party
    extends: {file: ../services.yaml, service: batch}
  beat:
    <<: *party
    extends: {file: ../services.yaml, service: beat}

volumes:
  postgres:
  carry-over:
