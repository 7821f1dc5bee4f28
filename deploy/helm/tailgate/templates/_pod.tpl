{{- define "tailgate.labels" -}}
app.kubernetes.io/name: tailgate
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{/* Takes root, role and resources. One node has the role "server". */}}
{{- define "tailgate.pod" -}}
{{- $values := .root.Values }}
{{- $name := .root.Release.Name }}
{{- $listens := has .role (list "server" "receive" "dashboard") }}
{{- if not (or $values.envSecret $values.accessSecret) }}
{{- fail "the server needs a token; set envSecret or accessSecret" }}
{{- end -}}
metadata:
  labels: {{- include "tailgate.labels" . | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 60
  imagePullSecrets: {{ toJson $values.imagePullSecrets }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: tailgate
      image: {{ required "set image to the one that you built from deploy/Dockerfile" $values.image | quote }}
      args:
        - serve
        - --host={{ eq .role "worker" | ternary "$(POD_IP)" "0.0.0.0" }}
        - --budgets=/etc/tailgate/budgets/budgets.toml
        {{- if $values.lake.url }}
        - --role={{ .role }}
        - {{ printf "--lake=%s" $values.lake.url | quote }}
        - --scheduler=tls://{{ $name }}-scheduler:8786
        {{- end }}
        {{- if and $listens $values.accessSecret }}
        - --access=/etc/tailgate/access/access.toml
        {{- end }}
        {{- if and $listens $values.publicUrl }}
        - {{ printf "--public-url=%s" $values.publicUrl | quote }}
        {{- end }}
        {{- range $values.extraArgs }}
        - {{ quote . }}
        {{- end }}
      {{- with $values.envSecret }}
      envFrom:
        - secretRef: {name: {{ quote . }}}
      {{- end }}
      env:
        - {name: TAILGATE_TIMEZONE, value: {{ quote $values.timezone }}}
        {{- if $values.lake.url }}
        - name: POD_IP
          valueFrom: {fieldRef: {fieldPath: status.podIP}}
        - {name: DASK_DISTRIBUTED__COMM__TLS__CA_FILE, value: /etc/tailgate/dask/ca.crt}
        {{- range list "SCHEDULER" "WORKER" "CLIENT" }}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__CERT, value: /etc/tailgate/dask/tls.crt}
        - {name: DASK_DISTRIBUTED__COMM__TLS__{{ . }}__KEY, value: /etc/tailgate/dask/tls.key}
        {{- end }}
        {{- end }}
      {{- if $listens }}
      {{- $port := eq .role "receive" | ternary 4318 8501 }}
      # Not by /healthz: it fails on a full disk, which no restart mends.
      startupProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 5, failureThreshold: 360}
      livenessProbe: {tcpSocket: {port: {{ $port }}}, periodSeconds: 20, failureThreshold: 6}
      {{- end }}
      {{- if has .role (list "receive" "dashboard") }}
      readinessProbe:
        httpGet: {path: /healthz, port: {{ eq .role "receive" | ternary 4318 8501 }}}
        timeoutSeconds: 5
      {{- end }}
      resources: {{ toJson .resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
        - {name: tmp, mountPath: /tmp}
        - {name: budgets, mountPath: /etc/tailgate/budgets}
        {{- if and $listens $values.accessSecret }}
        - {name: access, mountPath: /etc/tailgate/access}
        {{- end }}
        {{- if and $values.lake.url (ne .role "receive") }}
        - {name: dask, mountPath: /etc/tailgate/dask}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    - {name: budgets, configMap: {name: {{ $name }}-budgets}}
    {{- if and $listens $values.accessSecret }}
    - {name: access, secret: {secretName: {{ quote $values.accessSecret }}}}
    {{- end }}
    {{- if $values.lake.url }}
    - {name: data, emptyDir: {}}
    {{- if ne .role "receive" }}
    - name: dask
      secret:
        secretName: {{ required "Dask runs any code that it is sent; set lake.tlsSecret" $values.lake.tlsSecret | quote }}
    {{- end }}
    {{- end }}
{{- end }}
