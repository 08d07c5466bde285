apiVersion: batch/v1
kind: Job
metadata: { name: turnlane-migrate }
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migrate
          image: my-agents:1
          command: [turnlane, migrate]
          envFrom: [{ secretRef: { name: turnlane } }, { configMapRef: { name: turnlane } }]
