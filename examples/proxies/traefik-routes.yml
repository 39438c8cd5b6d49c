# Read by traefik.yml.
http:
  middlewares:
    # A load balancer passes these on from the visitor, and Traefik would believe them.
    # Once they are gone it writes the real ones.
    real-route:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Uri: ""

    harmony:
      forwardAuth:
        address: http://127.0.0.1:8787/check
        trustForwardHeader: true
        maxResponseBodySize: 4096
        # Drops every header that matches, then copies ours from the answer. In turn, these are:
        # the proof and the visitor's copies of ours; names such as X_Real_IP, which CGI, PHP and
        # WSGI read as another header; and addresses that a BFF behind Traefik might believe.
        authResponseHeadersRegex: "(?i)^x-harmony-(bff-)?visitor\
          |[_.]\
          |^(cf-connecting-ip|x-real-ip|.*client-ip|cloudfront-viewer-address|forwarded)$"

  routers:
    application:
      rule: PathPrefix(`/`)
      service: application

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
