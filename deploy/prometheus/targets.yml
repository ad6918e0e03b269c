# The HTTP port of each replica, and of `weald monitor` if it runs apart. Not a load balancer's.
- targets: ["127.0.0.1:8501"]
