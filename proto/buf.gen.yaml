# Go and Java stubs, from plugins on the PATH. docs/clients.md says how to run it.
version: v2
inputs:
  - directory: .
    paths:
      - weald/v1
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      path: weald
      value: example.com/yours/generated  # your module, and the folder that you put these in
    - file_option: java_package_prefix
      path: weald
      value: org
plugins:
  - local: protoc-gen-go
    out: ../build/go
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: ../build/go
    opt: paths=source_relative
  - protoc_builtin: java
    out: ../build/java
  - local: protoc-gen-grpc-java
    out: ../build/java
