# As an init container, this would keep every feed from starting while one database is away.
apiVersion: batch/v1
kind: Job
metadata:
  name: pgfeed-apply
spec:
  # A Job cannot be changed, so it has to be gone before the next deployment.
  ttlSecondsAfterFinished: 300
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # A Service named pgfeed would set variables that begin with PGFEED_.
      enableServiceLinks: false
      volumes:
        - name: config
          configMap: {name: pgfeed}
      containers:
        - name: apply
          image: pgfeed
          args: [apply, --config, /etc/pgfeed/pgfeed.yaml]
          envFrom:
            - secretRef: {name: pgfeed-owner}
          volumeMounts:
            - {name: config, mountPath: /etc/pgfeed, readOnly: true}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
