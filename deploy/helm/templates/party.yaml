apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: {{ .Values.lanes }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      terminationGracePeriodSeconds: 600
      automountServiceAccountToken: false
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: party
          image: {{ .Values.image | quote }}
          args:
            - serve
            - {{ .Values.party | quote }}
            - --lane=$(LANE)
            - --cluster=/config/cluster.toml
            - --key=/secret/key
            - --state=/state/shares
            - --metrics=0.0.0.0:9400
          env:
            - name: LANE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
          ports:
            - {name: grpc, containerPort: {{ .Values.port }}}
            - {name: metrics, containerPort: 9400}
          # The kubelet has no client certificate, so it cannot call the gRPC health service.
          readinessProbe:
            tcpSocket: {port: grpc}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          # No subPath: such a mount would never see a renewed key or certificate.
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: key, mountPath: /secret, readOnly: true}
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: {{ .Values.clusterConfigMap | quote }}}
        - name: key
          secret: {secretName: {{ .Values.keySecret | quote }}, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage }}
{{- range $lane := until (int .Values.lanes) }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-lane{{ $lane }}
spec:
  type: {{ $.Values.serviceType }}
  selector:
    statefulset.kubernetes.io/pod-name: {{ $.Release.Name }}-{{ $lane }}
  ports:
    - {name: grpc, port: {{ $.Values.port }}}
{{- end }}
