apiVersion: apps/v1
kind: Deployment
metadata: { name: turnlane-web }
spec:
  replicas: 2
  selector: { matchLabels: { app: turnlane-web } }
  template:
    metadata: { labels: { app: turnlane-web } }
    spec:
      # After SIGTERM, web ends its streams and long polls, and gives other requests up to 10 s.
      terminationGracePeriodSeconds: 30
      containers:
        - name: web
          image: my-agents:1
          command: [turnlane, web, --host, 0.0.0.0, --port, "8750"]
          envFrom: [{ secretRef: { name: turnlane } }, { configMapRef: { name: turnlane } }]
          ports: [{ containerPort: 8750 }]
          readinessProbe:
            httpGet: { path: /readyz, port: 8750 }
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: 8750 }
            initialDelaySeconds: 30
            timeoutSeconds: 5
          lifecycle:
            # Gives the Service time to stop sending new requests here.
            preStop: { exec: { command: [sleep, "5"] } }
---
apiVersion: v1
kind: Service
metadata: { name: turnlane-web }
spec:
  selector: { app: turnlane-web }
  ports: [{ port: 80, targetPort: 8750 }]
