version: v2
lint:
  use:
    - STANDARD
  except:
    # The service is saiplan.v1.Planner, and Plan and Explain take the same request.
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
  # Their names are gRPC's and Arrow's.
  ignore:
    - grpc
    - arrow
