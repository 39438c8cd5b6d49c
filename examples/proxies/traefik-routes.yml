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
        # Drops the proof and the visitor's own headers, however spelt, then copies ours. The
        # last two would be passed on from anyone, and a BFF behind Traefik might believe them.
        authResponseHeadersRegex: (?i)^(x.harmony.(bff.)?visitor|cf-connecting-ip$|forwarded$)

  routers:
    application:
      rule: PathPrefix(`/`)
      service: application

  services:
    application:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
