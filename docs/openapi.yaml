openapi: 3.1.0
info:
  title: braid agent
  version: 0.1.0
  description: >-
    Routes, parameters and keys in camelCase are those of dotnet-monitor. The names of parameters
    may be in any case, and an unknown one is refused. Beside the answers listed, every guarded
    route gives 401 for a wrong or missing token, 403 if no token is configured, and 429 if too
    many requests are under way.
servers:
  - url: http://127.0.0.1:52323
security:
  - token: []
paths:
  /healthz:
    get:
      summary: Whether the agent can do its job
      security: []
      responses:
        "200": {description: 'Its `status` is "ok", or "degraded" with a `detail` that says why.'}
        "503": {$ref: "#/components/responses/Problem"}
  /livez:
    get:
      summary: Whether the agent is free of faults that a restart would mend
      security: []
      responses:
        "200": {description: The recording has made a round within 30 s.}
        "503": {$ref: "#/components/responses/Problem"}
  /metrics:
    get:
      summary: Metrics for Prometheus
      security: []
      responses:
        "200":
          description: The text format, version 0.0.4.
          content: {text/plain: {schema: {type: string}}}
  /info:
    get:
      summary: The agent's version and mode
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Info"}}}
  /processes:
    get:
      summary: The .NET processes that are being recorded
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/ProcessIdentifier"}}
  /process:
    get:
      summary: One process
      parameters:
        - &pid {$ref: "#/components/parameters/pid"}
        - &uid {$ref: "#/components/parameters/uid"}
        - &name {$ref: "#/components/parameters/name"}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}
        "400": &problem {$ref: "#/components/responses/Problem"}
        "404": *problem
  /trace:
    get:
      summary: Record one process, by profile
      description: The headers come once recording has begun, and the trace when it has ended.
      parameters:
        - *pid
        - *uid
        - *name
        - &duration {$ref: "#/components/parameters/durationSeconds"}
        - &egress {$ref: "#/components/parameters/egressProvider"}
        - &tags {$ref: "#/components/parameters/tags"}
        - name: profile
          in: query
          description: Any of Cpu, Http, Logs, Metrics, GcCollect and the profiles of `braid record`, with commas.
          schema: {type: string, default: "Cpu,Http,Metrics"}
      responses: &capture
        "200": {$ref: "#/components/responses/File"}
        "202": &operation {$ref: "#/components/responses/Operation"}
        "400": *problem
        "404": *problem
        "429": *problem
        "500": *problem
    post:
      summary: Record one process, by provider
      parameters: &timed [*pid, *uid, *name, *duration, *egress, *tags]
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TraceRequest"}}}
      responses: *capture
  /gcdump:
    get:
      summary: The graph of a process's heap, as a .gcdump
      parameters: [*pid, *uid, *name, *egress, *tags]
      responses: *capture
  /dump:
    get:
      summary: A memory dump, as an ELF core file
      description: Gives 403 until `allow_memory_dumps` is true.
      parameters:
        - *pid
        - *uid
        - *name
        - *egress
        - *tags
        - name: type
          in: query
          schema: {enum: [Full, Mini, WithHeap, Triage], default: WithHeap}
      responses: *capture
  /livemetrics:
    get:
      summary: The counters of the runtime, ASP.NET Core and gRPC, each second
      parameters: *timed
      responses: &counters
        "200":
          description: A record for each value, sent as it comes.
          content: {application/json-seq: {schema: {$ref: "#/components/schemas/Counter"}}}
        "202": *operation
        "400": *problem
        "404": *problem
        "429": *problem
    post:
      summary: Chosen counters and meters, each second
      parameters: *timed
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/CountersRequest"}}}
      responses: *counters
  /snapshot:
    get:
      summary: What the flight recorder holds, as a plain trace
      parameters: [*egress, *tags]
      responses: *capture
    post:
      summary: Save a snapshot in the output directory
      parameters: [*tags]
      responses:
        "201": *operation
        "429": *problem
        "500": *problem
  /collectionrules:
    get:
      summary: The rules that match a process, or with none named, all rules across the node
      parameters: [*pid, *uid, *name]
      responses:
        "200":
          description: By name.
          content:
            application/json:
              schema: {type: object, additionalProperties: {$ref: "#/components/schemas/Rule"}}
        "404": *problem
  /collectionrules/{collectionRuleName}:
    get:
      summary: One rule
      parameters:
        - {name: collectionRuleName, in: path, required: true, schema: {type: string}}
        - *pid
        - *uid
        - *name
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Rule"}}}
        "404": *problem
  /operations:
    get:
      summary: The running actions of clients and rules, and the last 100 that have ended
      parameters: [*pid, *uid, *name, *tags]
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Operation"}}
        "400": *problem
  /operations/{operationId}:
    get:
      summary: One operation; 201 once it has stored an artifact
      parameters:
        - &operationId {name: operationId, in: path, required: true, schema: {type: string}}
      responses:
        "200": *operation
        "201": *operation
        "404": *problem
    delete:
      summary: Cancel an operation, or end it early and keep its result
      parameters:
        - *operationId
        - {name: stop, in: query, schema: {type: boolean, default: false}}
      responses:
        "200": *operation
        "202": *operation
        "404": *problem
  /artifacts:
    get:
      summary: The files in the output directory
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Artifact"}}
  /artifacts/{artifactName}:
    get:
      summary: A file or its summary, as it is stored; or the file's report
      parameters:
        - &artifactName {name: artifactName, in: path, required: true, schema: {type: string}}
        - name: format
          in: query
          description: >-
            The page of `braid report --html`, for a trace or a heap dump. Any other file, or an
            encrypted one, gives 400; one that is unreadable or too large for the agent gives 422.
          schema: {enum: [html]}
      responses:
        "200":
          description: The file, or its page.
          content: {application/octet-stream: {}, application/json: {}, text/html: {}}
        "400": *problem
        "404": *problem
        "422": *problem
        "429": *problem
    delete:
      summary: Remove a file and its summary
      parameters: [*artifactName]
      responses:
        "200": {description: It is removed.}
        "404": *problem
  /pauses:
    get:
      summary: The node's last 1,000 GC pauses, explained
      parameters:
        - *pid
        - *uid
        - *name
        - {name: longerThan, in: query, schema: {type: string, examples: [100ms]}}
      responses:
        "200":
          description: Oldest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Pause"}}
        "400": *problem
  /debug/pprof/profile:
    get:
      summary: The CPU samples of the next seconds; docs/profiles.md describes all three profiles
      security: &scraped [{token: []}, {tokenAsPassword: []}]
      parameters:
        - {name: seconds, in: query, schema: {type: integer, default: 30, minimum: 1, maximum: 300}}
      responses: &profile
        "200":
          description: In pprof's format, gzip-compressed. Its comments say what it lacks.
          content: {application/octet-stream: {}}
        "400": {description: A parameter is wrong., content: {text/plain: {}, application/problem+json: {}}}
        "404": {description: The agent does not record this; the text says why., content: {text/plain: {}}}
        "429": {description: Too many are under way., content: {text/plain: {}, application/problem+json: {}}}
        "503": {description: The recording is behind or ending., content: {text/plain: {}}}
  /debug/pprof/allocs:
    get:
      summary: Allocated bytes, as running totals
      security: *scraped
      parameters:
        - &seconds
          name: seconds
          in: query
          description: Only those of the next seconds, in place of the totals.
          schema: {type: integer, minimum: 1, maximum: 300}
      responses: *profile
  /debug/pprof/mutex:
    get:
      summary: Waits for locks, as running totals
      security: *scraped
      parameters: [*seconds]
      responses: *profile
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    tokenAsPassword: {type: http, scheme: basic, description: With any user name.}
  parameters:
    pid:
      name: pid
      in: query
      description: In the agent's PID namespace. Without pid, uid and name, the only process there is.
      schema: {type: integer}
    uid: {name: uid, in: query, description: The runtime's own identifier., schema: {type: string, format: uuid}}
    name: {name: name, in: query, description: "Of the program or its entry assembly, in any case.", schema: {type: string}}
    durationSeconds:
      name: durationSeconds
      in: query
      description: -1 runs until the operation is stopped, for an hour at most.
      schema: {type: integer, default: 30, minimum: -1, maximum: 3600}
    egressProvider:
      name: egressProvider
      in: query
      description: Answers 202 at once, and puts the result in the output directory.
      schema: {enum: [artifacts]}
    tags: {name: tags, in: query, description: "Words, with commas.", schema: {type: string}}
  responses:
    File:
      description: The file. For a capture, the Location header is the absolute URL of its operation.
      content: {application/octet-stream: {}}
    Operation:
      description: The operation.
      content: {application/json: {schema: {$ref: "#/components/schemas/Operation"}}}
    Problem:
      description: What went wrong.
      content:
        application/problem+json:
          schema:
            type: object
            required: [title, status, detail]
            properties: {title: {type: string}, status: {type: integer}, detail: {type: string}}
  schemas:
    Info:
      type: object
      required: [version, runtimeVersion, diagnosticPortMode, diagnosticPortName, host, capabilities]
      properties:
        version: {type: string}
        runtimeVersion:
          type: [string, "null"]
          description: The agent has no runtime of its own. This is the newest among the recorded processes.
        diagnosticPortMode: {enum: [Connect, Listen]}
        diagnosticPortName: {type: [string, "null"]}
        host: {type: string}
        capabilities:
          type: array
          items: {type: object, properties: {name: {type: string}, enabled: {type: boolean}}}
    Pod:
      type: [object, "null"]
      required: [namespace, name, uid, container, labels]
      properties:
        namespace: {type: string}
        name: {type: string}
        uid: {type: string}
        container: {type: string}
        labels: {type: object, additionalProperties: {type: string}}
    ProcessIdentifier:
      type: object
      required: [pid, uid, name, pod]
      properties:
        pid: {type: integer}
        uid: {type: string, format: uuid}
        name: {type: string}
        pod: {$ref: "#/components/schemas/Pod"}
        isDefault: {type: boolean}
    Process:
      allOf: [{$ref: "#/components/schemas/ProcessIdentifier"}]
      required: [commandLine, operatingSystem, processArchitecture, runtimeVersion, session]
      properties:
        commandLine: {type: string}
        operatingSystem: {type: string}
        processArchitecture: {type: string}
        managedEntryPointAssemblyName: {type: string}
        runtimeVersion: {type: string}
        session: {enum: [stream, user_events, user_events+stream, none]}
    TraceRequest:
      type: object
      required: [providers]
      properties:
        providers:
          type: array
          minItems: 1
          items:
            type: object
            required: [name]
            properties:
              name: {type: string}
              keywords: {type: string, description: "Hexadecimal with 0x, else decimal. All by default."}
              eventLevel: {enum: [LogAlways, Critical, Error, Warning, Informational, Verbose], default: Verbose}
              arguments: {type: object, additionalProperties: {type: string}}
        requestRundown: {type: boolean, default: true}
        bufferSizeInMB: {type: integer, minimum: 1, maximum: 1024, description: Never more than the room under the process's memory limit allows.}
    CountersRequest:
      type: object
      properties:
        includeDefaultProviders: {type: boolean, default: true}
        providers:
          type: array
          items:
            required: [providerName]
            properties: {providerName: {type: string}, counterNames: {type: array, items: {type: string}}}
        meters:
          type: array
          items:
            required: [meterName]
            properties: {meterName: {type: string}, instrumentNames: {type: array, items: {type: string}}}
    Counter:
      type: object
      properties:
        timestamp: {type: string, format: date-time}
        provider: {type: string}
        name: {type: string}
        displayName: {type: string}
        unit: {type: string}
        counterType: {enum: [Metric, Rate]}
        tags: {type: string}
        meterTags: {type: string}
        instrumentTags: {type: string}
        meterVersion: {type: string}
        instance: {type: integer, description: "From 1, among series that are alike in all else"}
        value: {type: [number, "null"], description: Null for NaN and the infinities}
    Rule:
      type: object
      required: [state, stateReason, lifetimeOccurrences, slidingWindowOccurrences, actionCountLimit]
      properties:
        state: {enum: [Running, ActionExecuting, Throttled, Finished]}
        stateReason: {type: string}
        lifetimeOccurrences: {type: integer}
        slidingWindowOccurrences: {type: integer}
        throttledOccurrences: {type: integer, description: Times that its limit kept it from firing.}
        actionCountLimit: {type: integer, description: 0 is no limit.}
        actionCountSlidingWindowDurationLimit: {type: [string, "null"], examples: ["01:00:00"]}
    Operation:
      type: object
      required: [operationId, createdDateTime, status, action, isStoppable, tags]
      properties:
        operationId: {type: string, format: uuid}
        createdDateTime: {type: string, format: date-time}
        status: {enum: [Starting, Running, Stopping, Succeeded, Failed, Cancelled]}
        action: {enum: [snapshot, enable, disable, trace, gcdump, coredump, stacks, livemetrics]}
        rule: {type: [string, "null"]}
        process:
          type: [object, "null"]
          properties: {pid: {type: integer}, uid: {type: [string, "null"]}, name: {type: string}}
        egressProviderName: {type: [string, "null"]}
        isStoppable: {type: boolean}
        tags: {type: array, items: {type: string}}
        resourceLocation: {type: string}
        error: {type: object, properties: {code: {type: string}, message: {type: string}}}
    Artifact:
      type: object
      required: [name, size, summary]
      properties:
        name: {type: string}
        size: {type: integer}
        summary: {type: [object, "null"], description: As docs/agent.md describes it.}
    Pause:
      type: object
      description: As `braid gc --json` prints it; docs/gc.md has every key.
      required: [pid, gc, generation, kind, start_ns, duration_ns, causes_ns, verdict, culprits]
