apiVersion: apps/v1
kind: Deployment
metadata:
  name: pgfeed
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: pgfeed}
  template:
    metadata:
      labels: {app.kubernetes.io/name: pgfeed}
    spec:
      automountServiceAccountToken: false
      # A Service named pgfeed would set variables that begin with PGFEED_.
      enableServiceLinks: false
      volumes:
        - name: config
          configMap: {name: pgfeed}
      containers:
        - name: pgfeed
          image: pgfeed
          args: [serve, --config, /etc/pgfeed/pgfeed.yaml]
          envFrom:
            - secretRef: {name: pgfeed}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 8081}
          # A database's outage makes it unready, and is no reason to restart it.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/pgfeed, readOnly: true}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
apiVersion: v1
kind: Service
metadata:
  name: pgfeed
spec:
  selector: {app.kubernetes.io/name: pgfeed}
  ports:
    - {name: http, port: 8080, targetPort: http}
