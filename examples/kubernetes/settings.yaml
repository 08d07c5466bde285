# Every pod gets these settings. Add your model servers' keys, and keep your copy out of version control.
# Make each random key with `openssl rand -hex 32`. See docs/production.md.
apiVersion: v1
kind: Secret
metadata: { name: turnlane }
stringData:
  TURNLANE_DATABASE_URL: postgresql://turnlane:PASSWORD@postgres:5432/turnlane
  TURNLANE_REDIS_URL: redis://redis:6379/0
  TURNLANE_OPERATOR_KEY: REPLACE-WITH-A-LONG-RANDOM-KEY
  TURNLANE_ENCRYPTION_KEYS: REPLACE-WITH-ANOTHER-LONG-RANDOM-KEY
---
apiVersion: v1
kind: ConfigMap
metadata: { name: turnlane }
data:
  TURNLANE_DRAIN_SECONDS: "25"
