apiVersion: apps/v1
kind: Deployment
metadata: { name: turnlane-worker }
spec:
  replicas: 2
  selector: { matchLabels: { app: turnlane-worker } }
  template:
    metadata: { labels: { app: turnlane-worker } }
    spec:
      # About 15 s above the tools' max_seconds and TURNLANE_DRAIN_SECONDS. Killing a worker sooner loses no
      # turn, but leaves its running tool calls unknown.
      terminationGracePeriodSeconds: 315
      # Keeps the worker from being process 1, which its own child could not kill when it is stuck.
      shareProcessNamespace: true
      containers:
        - name: worker
          image: my-agents:1
          command: [turnlane, worker, --concurrency, "256"]
          envFrom: [{ secretRef: { name: turnlane } }, { configMapRef: { name: turnlane } }]
          # No liveness probe: --health fails while PostgreSQL is down, and a restart then would discard the
          # replies that the worker is waiting to store. A stuck worker exits by itself.
          readinessProbe:
            exec: { command: [turnlane, worker, --health] }
            periodSeconds: 30
            timeoutSeconds: 15
