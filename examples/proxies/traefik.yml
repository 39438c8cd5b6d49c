# Traefik in front of a backend. From this folder: traefik --configFile=traefik.yml
global:
  checkNewVersion: false
  sendAnonymousUsage: false

entryPoints:
  backend:
    address: 127.0.0.1:8080
    forwardedHeaders:
      # The load balancer in front, if any. Never the BFF.
      trustedIPs: [192.0.2.10]
    http:
      # Here and not on a router, so that no route lets a visitor's own headers through.
      middlewares: [real-route@file, harmony@file]

providers:
  file:
    filename: traefik-routes.yml
