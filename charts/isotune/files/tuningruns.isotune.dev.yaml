# Generated from isotune.schema by `make generate`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tuningruns.isotune.dev
spec:
  group: isotune.dev
  names:
    kind: TuningRun
    plural: tuningruns
    singular: tuningrun
    shortNames:
    - trun
  scope: Namespaced
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Trials
      type: integer
      jsonPath: .status.trials.total
    - name: Best
      type: string
      jsonPath: .status.best.display
    - name: Speedup
      type: number
      jsonPath: .status.best.speedup
    - name: Isolation
      type: string
      jsonPath: .status.conditions[?(@.type=="Isolated")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: A search for the fastest version of a kernel, each candidate timed alone on its device.
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What to tune, on what, and for how long.
            properties:
              workload:
                description: What to tune.
                properties:
                  tvm:
                    description: A tensor computation, scheduled by TVM's MetaSchedule.
                    properties:
                      operator:
                        enum:
                        - matmul
                        - batch_matmul
                        - dense
                        - conv2d
                        - depthwise_conv2d
                        - softmax
                        - layer_norm
                        type: string
                        description: A built-in operator. Give this, `function` or `model`.
                      shapes:
                        items:
                          items:
                            x-kubernetes-int-or-string: true
                          maxItems: 8
                          minItems: 1
                          type: array
                        maxItems: 3
                        minItems: 1
                        type: array
                        description: 'Shapes of the operator''s inputs. matmul: [M,K], [K,N]. batch_matmul:
                          [B,M,K], [B,K,N]. dense: [M,K], [N,K]. conv2d: [N,C,H,W], [O,C,R,S]. depthwise_conv2d:
                          [N,C,H,W], [C,1,R,S]. softmax: any one shape. layer_norm: any one shape, normalized
                          over its last axis; the shapes of scale and shift may follow. An extent may
                          be an expression over `problems.dimensions`.'
                      attributes:
                        description: Settings of the operator.
                        properties:
                          stride:
                            maximum: 65536
                            minimum: 1
                            type: integer
                            description: 'Convolutions: step between windows, on both axes. 1 if absent.'
                          padding:
                            maximum: 65536
                            minimum: 0
                            type: integer
                            description: 'Convolutions: zeros added on each side. 0 if absent.'
                          dilation:
                            maximum: 65536
                            minimum: 1
                            type: integer
                            description: 'Convolutions: step between a window''s taps. 1 if absent.'
                          axis:
                            type: integer
                            description: 'softmax: the axis that sums to one. The last if absent.'
                          epsilon:
                            exclusiveMinimum: true
                            type: number
                            description: 'layer_norm: added to the variance. 1e-5 if absent.'
                            minimum: 0
                        type: object
                      dtype:
                        description: Type of the operator's inputs and output.
                        enum:
                        - float32
                        - float16
                        type: string
                        default: float32
                      accumulate:
                        description: Type in which the operator sums.
                        enum:
                        - float32
                        - float16
                        type: string
                        default: float32
                      function:
                        maxLength: 512
                        pattern: ^.+\.py:[A-Za-z_]\w*$
                        type: string
                        description: 'Your own computation, as FILE.py:NAME: a PrimFunc, an IRModule,
                          a list of TE tensors, or a function without arguments that returns one of these.'
                      model:
                        maxLength: 1024
                        minLength: 1
                        pattern: ^[^\x00]+$
                        type: string
                        description: The path of an ONNX file, each of whose fused subgraphs is a problem.
                          In a cluster, an absolute path on one of `runner.volumes`.
                      inputShapes:
                        maxProperties: 256
                        type: object
                        description: The shape of each of the model's inputs that has a dimension with
                          no fixed size.
                        additionalProperties:
                          items:
                            maximum: 2147483647
                            minimum: 1
                            type: integer
                          maxItems: 16
                          type: array
                      fastMath:
                        description: Let the compiler trade accuracy for speed.
                        type: boolean
                        default: false
                    type: object
                    x-kubernetes-validations:
                    - message: give exactly one of operator, function and model
                      rule: '[has(self.operator), has(self.__function__), has(self.model)].exists_one(x,
                        x)'
                    - fieldPath: .inputShapes
                      message: applies to a model only; remove it
                      rule: has(self.model) || !has(self.inputShapes)
                    - fieldPath: .shapes
                      message: an operator needs the shapes of its inputs, and a function or a model takes
                        none
                      rule: has(self.operator) == has(self.shapes)
                    - fieldPath: .accumulate
                      message: 'float16 accumulation needs dtype: float16'
                      rule: self.accumulate == 'float32' || self.dtype == 'float16'
                  kernel:
                    description: A kernel in CUDA, OpenCL or C.
                    properties:
                      name:
                        description: The kernel or function. `{PARAMETER}` is filled in, as in `scale<{TILE},
                          float>`.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      grid:
                        items:
                          x-kubernetes-int-or-string: true
                        maxItems: 3
                        minItems: 1
                        type: array
                        description: 'Blocks on each axis, for OpenCL too: numbers, or expressions. Not
                          for C.'
                      block:
                        items:
                          x-kubernetes-int-or-string: true
                        maxItems: 3
                        minItems: 1
                        type: array
                        description: 'Threads of a block on each axis: numbers, or expressions. Not for
                          C.'
                      sharedMemory:
                        description: Bytes of dynamic shared memory. In OpenCL, a last, `__local` argument.
                          Not for C.
                        x-kubernetes-int-or-string: true
                      cluster:
                        items:
                          x-kubernetes-int-or-string: true
                        maxItems: 3
                        minItems: 1
                        type: array
                        description: 'CUDA: blocks of a thread-block cluster on each axis: numbers, or
                          expressions.'
                      cooperative:
                        type: boolean
                        description: 'CUDA: whether all blocks must be on the GPU at once, so that they
                          can wait for each other.'
                      language:
                        description: '`cuda` runs on a `cuda` device, `opencl` on an `opencl` one, and
                          `c` on a `cpu`.'
                        enum:
                        - cuda
                        - opencl
                        - c
                        type: string
                      file:
                        description: The source. It may include the run's other files.
                        maxLength: 255
                        minLength: 1
                        type: string
                      compilerOptions:
                        description: Options for the compiler. `{PARAMETER}` is filled in, and `{{` is
                          a brace.
                        items:
                          maxLength: 1024
                          minLength: 1
                          type: string
                        maxItems: 64
                        type: array
                      arguments:
                        description: The arguments, in the kernel's order.
                        items:
                          description: An array, with `shape`, or a scalar, with `value`. In CUDA also
                            a `struct` or `tensorMap`.
                          properties:
                            name:
                              description: What `expect`, `fill`, `check` and further launches call it.
                              maxLength: 128
                              pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                              type: string
                            dtype:
                              oneOf:
                              - enum:
                                - bool
                                - int8
                                - int16
                                - int32
                                - int64
                                - uint8
                                - uint16
                                - uint32
                                - uint64
                                - float16
                                - bfloat16
                                - float32
                                - float64
                                - complex64
                                - complex128
                                - float8_e4m3fn
                                - float8_e5m2
                                - float8_e4m3fnuz
                                - float8_e5m2fnuz
                                - float8_e4m3b11fnuz
                                - float8_e4m3
                                - float8_e3m4
                                - float8_e8m0fnu
                              - pattern: ^\{([A-Za-z_][A-Za-z0-9_]*)\}$
                              type: string
                              description: A scalar's type, or that of an array's elements. With `"{PARAMETER}"`,
                                that parameter's values are the types.
                            shape:
                              items:
                                x-kubernetes-int-or-string: true
                              maxItems: 8
                              minItems: 1
                              type: array
                              description: 'An array''s extents in row-major order: numbers, or expressions
                                over the parameters.'
                            value:
                              description: 'A scalar''s value: a number, or an expression over the parameters.
                                A complex one may also be text such as `1-2j`.'
                              x-kubernetes-preserve-unknown-fields: true
                            role:
                              description: An `input` must stay as it is. An `output` must be written
                                in full. An `inout` is restored before every launch. A `scratch` is never
                                checked.
                              enum:
                              - input
                              - output
                              - inout
                              - scratch
                              type: string
                              default: input
                            fill:
                              description: 'An array''s contents before a launch: `random`, `zeros`, `ones`,
                                a number, or NumPy code. If absent, `random` for an input or inout, and
                                values that no answer holds for an output.'
                              x-kubernetes-preserve-unknown-fields: true
                            expect:
                              maxLength: 16384
                              minLength: 1
                              type: string
                              description: NumPy code for the right contents of an output or inout. It
                                sees the arguments as they were before the launch.
                            symbol:
                              maxLength: 1024
                              minLength: 1
                              type: string
                              description: 'CUDA: a `__constant__` or `__device__` variable to which this
                                input is copied.'
                            pass:
                              description: Whether the first launch takes it. False for one that only
                                `symbol`, `then`, a struct or a tensor map uses.
                              type: boolean
                              default: true
                            struct:
                              items:
                                maxLength: 128
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              maxItems: 64
                              minItems: 1
                              type: array
                              description: 'CUDA: a struct that is passed by value. These other arguments
                                are its members, in order. An array is a pointer there.'
                            align:
                              maximum: 128
                              minimum: 1
                              type: integer
                              description: A struct's alignment in bytes, if it is more than its members
                                need, as `float4`'s is.
                            tensorMap:
                              description: 'CUDA: a TMA descriptor that is passed by value.'
                              properties:
                                of:
                                  description: The array.
                                  maxLength: 128
                                  pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                  type: string
                                box:
                                  description: The extents of what one instruction copies, in elements.
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 5
                                  minItems: 1
                                  type: array
                                shape:
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 5
                                  minItems: 1
                                  type: array
                                  description: The extents that the array is seen to have. If absent,
                                    its own.
                                strides:
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 4
                                  minItems: 1
                                  type: array
                                  description: Elements between neighbours on each axis but the last.
                                    If absent, there are no gaps.
                                swizzle:
                                  description: 'The span, in bytes, over which a box is swizzled in shared
                                    memory: 0, 32, 64 or 128.'
                                  x-kubernetes-int-or-string: true
                                l2Promotion:
                                  description: 'How many bytes the L2 fetches at a time: 0, 64, 128 or
                                    256.'
                                  x-kubernetes-int-or-string: true
                                outOfBounds:
                                  enum:
                                  - zeros
                                  - nan
                                  type: string
                                  description: What a box holds beyond the array's edge. If absent, zeros.
                              required:
                              - of
                              - box
                              type: object
                          required:
                          - name
                          type: object
                        maxItems: 64
                        minItems: 1
                        type: array
                      then:
                        description: Further launches, timed together with the first.
                        items:
                          description: A launch of a kernel in the same file.
                          properties:
                            name:
                              description: The kernel or function. `{PARAMETER}` is filled in, as in `scale<{TILE},
                                float>`.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            grid:
                              items:
                                x-kubernetes-int-or-string: true
                              maxItems: 3
                              minItems: 1
                              type: array
                              description: 'Blocks on each axis, for OpenCL too: numbers, or expressions.
                                Not for C.'
                            block:
                              items:
                                x-kubernetes-int-or-string: true
                              maxItems: 3
                              minItems: 1
                              type: array
                              description: 'Threads of a block on each axis: numbers, or expressions.
                                Not for C.'
                            sharedMemory:
                              description: Bytes of dynamic shared memory. In OpenCL, a last, `__local`
                                argument. Not for C.
                              x-kubernetes-int-or-string: true
                            cluster:
                              items:
                                x-kubernetes-int-or-string: true
                              maxItems: 3
                              minItems: 1
                              type: array
                              description: 'CUDA: blocks of a thread-block cluster on each axis: numbers,
                                or expressions.'
                            cooperative:
                              type: boolean
                              description: 'CUDA: whether all blocks must be on the GPU at once, so that
                                they can wait for each other.'
                            arguments:
                              items:
                                maxLength: 128
                                pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                type: string
                              maxItems: 64
                              type: array
                              description: Names of arguments, in this kernel's order. If absent, those
                                of the first launch.
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                      baseline:
                        description: A kernel to beat. Results without `expect` or `check` are compared
                          with its own.
                        properties:
                          name:
                            description: The kernel or function. `{PARAMETER}` is filled in, as in `scale<{TILE},
                              float>`.
                            maxLength: 1024
                            minLength: 1
                            type: string
                          grid:
                            items:
                              x-kubernetes-int-or-string: true
                            maxItems: 3
                            minItems: 1
                            type: array
                            description: 'Blocks on each axis, for OpenCL too: numbers, or expressions.
                              Not for C.'
                          block:
                            items:
                              x-kubernetes-int-or-string: true
                            maxItems: 3
                            minItems: 1
                            type: array
                            description: 'Threads of a block on each axis: numbers, or expressions. Not
                              for C.'
                          sharedMemory:
                            description: Bytes of dynamic shared memory. In OpenCL, a last, `__local`
                              argument. Not for C.
                            x-kubernetes-int-or-string: true
                          cluster:
                            items:
                              x-kubernetes-int-or-string: true
                            maxItems: 3
                            minItems: 1
                            type: array
                            description: 'CUDA: blocks of a thread-block cluster on each axis: numbers,
                              or expressions.'
                          cooperative:
                            type: boolean
                            description: 'CUDA: whether all blocks must be on the GPU at once, so that
                              they can wait for each other.'
                          arguments:
                            items:
                              maxLength: 128
                              pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                              type: string
                            maxItems: 64
                            type: array
                            description: Names of arguments, in this kernel's order. If absent, those
                              of the first launch.
                          then:
                            description: Its own further launches.
                            items:
                              description: A launch of a kernel in the same file.
                              properties:
                                name:
                                  description: The kernel or function. `{PARAMETER}` is filled in, as
                                    in `scale<{TILE}, float>`.
                                  maxLength: 1024
                                  minLength: 1
                                  type: string
                                grid:
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 3
                                  minItems: 1
                                  type: array
                                  description: 'Blocks on each axis, for OpenCL too: numbers, or expressions.
                                    Not for C.'
                                block:
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 3
                                  minItems: 1
                                  type: array
                                  description: 'Threads of a block on each axis: numbers, or expressions.
                                    Not for C.'
                                sharedMemory:
                                  description: Bytes of dynamic shared memory. In OpenCL, a last, `__local`
                                    argument. Not for C.
                                  x-kubernetes-int-or-string: true
                                cluster:
                                  items:
                                    x-kubernetes-int-or-string: true
                                  maxItems: 3
                                  minItems: 1
                                  type: array
                                  description: 'CUDA: blocks of a thread-block cluster on each axis: numbers,
                                    or expressions.'
                                cooperative:
                                  type: boolean
                                  description: 'CUDA: whether all blocks must be on the GPU at once, so
                                    that they can wait for each other.'
                                arguments:
                                  items:
                                    maxLength: 128
                                    pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                                    type: string
                                  maxItems: 64
                                  type: array
                                  description: Names of arguments, in this kernel's order. If absent,
                                    those of the first launch.
                              required:
                              - name
                              type: object
                            maxItems: 16
                            type: array
                        required:
                        - name
                        type: object
                      check:
                        maxLength: 16384
                        minLength: 1
                        type: string
                        description: NumPy code that is true if the arguments are right after the launches,
                          for results that can't be compared element by element.
                    required:
                    - name
                    - language
                    - file
                    - arguments
                    type: object
                  python:
                    description: 'A Python function: NumPy, PyTorch, Triton, CuPy.'
                    properties:
                      inputs:
                        description: 'Makes the inputs, as FILE.py:NAME: (seed) -> a tuple of arrays or
                          tensors.'
                        maxLength: 512
                        pattern: ^.+\.py:[^:]+$
                        type: string
                      function:
                        description: 'The function to tune: (*inputs) -> an output, or a tuple of outputs.'
                        maxLength: 512
                        pattern: ^.+\.py:[^:]+$
                        type: string
                      reference:
                        maxLength: 512
                        pattern: ^.+\.py:[^:]+$
                        type: string
                        description: 'Gives the right outputs: (*inputs) -> an output, or a tuple of outputs.'
                      check:
                        maxLength: 512
                        pattern: ^.+\.py:[^:]+$
                        type: string
                        description: 'Judges the outputs, in place of `reference`: (inputs, outputs) ->
                          bool.'
                      baseline:
                        maxLength: 512
                        pattern: ^.+\.py:[^:]+$
                        type: string
                        description: The function to beat, called like `function`, with the default parameters.
                      triton:
                        description: Tunes a Triton kernel that `function` launches, with no edit to either.
                        properties:
                          kernel:
                            description: The kernel, as FILE.py:NAME. The file may import it from elsewhere.
                            maxLength: 512
                            pattern: ^.+\.py:[^:]+$
                            type: string
                        required:
                        - kernel
                        type: object
                    required:
                    - inputs
                    - function
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .check
                      message: give reference or check, not both
                      rule: '!has(self.reference) || !has(self.check)'
                  command:
                    description: Any program.
                    properties:
                      args:
                        description: The program and its arguments, run without a shell in the folder
                          of the run's files. {PARAMETER}, {trial}, {repeat}, {seed} and {dir}, a folder
                          of its own, are filled in. {{ is a brace.
                        items:
                          maxLength: 65536
                          type: string
                        maxItems: 256
                        minItems: 1
                        type: array
                      repeats:
                        description: How many times each trial runs the program. The trial's value is
                          their mean.
                        maximum: 1000
                        minimum: 1
                        type: integer
                        default: 1
                      trialsPerDevice:
                        description: The most trials to run at once on one device, as far as its memory
                          allows. Above 1 only where the objective is not a time.
                        maximum: 64
                        minimum: 1
                        type: integer
                        default: 1
                    required:
                    - args
                    type: object
                  replay:
                    description: Recorded timings, in place of a device.
                    properties:
                      file:
                        description: A Kernel Tuner cache, T4 results, or a CSV file with a column `time`
                          in seconds. Beside the manifest, it may be gzipped.
                        maxLength: 255
                        minLength: 1
                        type: string
                    required:
                    - file
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of tvm, kernel, python, command, replay
                  rule: '[has(self.tvm), has(self.kernel), has(self.python), has(self.command), has(self.replay)].exists_one(given,
                    given)'
              space:
                description: The configurations to choose from. TVM and a replay make their own.
                properties:
                  parameters:
                    description: The knobs. A constant is a parameter with one value.
                    items:
                      description: 'One knob: a list of values, or a range.'
                      properties:
                        name:
                          description: 'Its name in expressions and in the workload: letters, digits and
                            underscores.'
                          maxLength: 63
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        values:
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 4096
                          minItems: 1
                          type: array
                          description: The numbers, texts or booleans that it may take. Give these, or
                            `min` and `max`.
                        min:
                          type: number
                          description: The least value of a range.
                        max:
                          type: number
                          description: The greatest value of a range, which is included.
                        step:
                          type: number
                          description: The distance between a range's values, from `min`. If absent, 1
                            for integers, and a real range is continuous.
                        scale:
                          description: With `log`, a range is searched evenly over its orders of magnitude.
                          enum:
                          - linear
                          - log
                          type: string
                          default: linear
                        type:
                          enum:
                          - integer
                          - real
                          type: string
                          description: 'With `real`, whole numbers too reach the workload as floats: `2.0`,
                            not `2`. They also do if any value is not whole. A real range without a `step`
                            is continuous.'
                        default:
                          description: The value to try first. If absent, the first of `values`, or `min`.
                          x-kubernetes-preserve-unknown-fields: true
                        define:
                          type: boolean
                          description: With `false`, a kernel's source gets no `#define` line for it.
                            Expressions, templates and NumPy code can still use it.
                      required:
                      - name
                      type: object
                    maxItems: 128
                    type: array
                  constraints:
                    description: Python-style expressions over the parameters, all of which a configuration
                      must satisfy. For a CUDA kernel they may also use `SM_COUNT` and `MAX_SHARED_MEMORY`.
                    items:
                      maxLength: 4096
                      minLength: 1
                      type: string
                    maxItems: 128
                    type: array
                type: object
                default: {}
              problems:
                description: The sizes to tune for, if there are several.
                properties:
                  dimensions:
                    description: The problems are all combinations of their values, unless `file` lists
                      them.
                    items:
                      description: One way in which problems differ, such as a length or a dtype.
                      properties:
                        name:
                          description: Usable wherever a parameter's name is, constraints included.
                          maxLength: 63
                          pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                          type: string
                        values:
                          items:
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 4096
                          minItems: 1
                          type: array
                          description: Numbers, or else texts. Leave them out if `file` or a replay's
                            recording has them.
                        define:
                          type: boolean
                          description: With `true`, a kernel's source gets a `#define` line for it, and
                            is built for each value.
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                  file:
                    maxLength: 255
                    minLength: 1
                    type: string
                    description: 'A CSV file with a problem in each row: a column for each dimension,
                      and optionally `weight`. Without `dimensions`, its heading names them.'
                  current:
                    maxLength: 255
                    minLength: 1
                    type: string
                    description: The table in use today, isotune's `table.json` or vLLM's. It gives each
                      problem's baseline, which is tried first.
                  maxConfigurations:
                    maximum: 2000
                    minimum: 1
                    type: integer
                    description: The table names at most this many configurations.
                type: object
              objective:
                description: What makes one trial better than another.
                properties:
                  metric:
                    description: '`time`, `energy` (joules for one run, on `cuda`), a name from `metrics`,
                      or a key that a command prints.'
                    maxLength: 63
                    minLength: 1
                    type: string
                    default: time
                  goal:
                    description: Whether lower or higher values are better.
                    enum:
                    - minimize
                    - maximize
                    type: string
                    default: minimize
                  reduce:
                    description: Which value counts, where a command prints the metric more than once.
                    enum:
                    - last
                    - best
                    type: string
                    default: last
                type: object
                default: {}
              metrics:
                description: Values to derive for each trial.
                items:
                  description: A value to derive for each trial.
                  properties:
                    name:
                      description: 'Its name in a trial''s `metrics`: letters, digits and underscores.'
                      maxLength: 63
                      pattern: ^[A-Za-z_][A-Za-z0-9_]*$
                      type: string
                    expression:
                      description: An expression over the parameters, earlier metrics, and `time` in seconds.
                      maxLength: 4096
                      minLength: 1
                      type: string
                  required:
                  - name
                  - expression
                  type: object
                maxItems: 32
                type: array
              device:
                description: The devices to run on.
                properties:
                  kind:
                    description: '`auto` is the kind that the workload needs, if it needs one. Otherwise
                      it is `cuda` in a cluster, and the best device present under `isotune run`.'
                    enum:
                    - auto
                    - cuda
                    - opencl
                    - cpu
                    type: string
                    default: auto
                  count:
                    description: How many runners share the work, each with one whole device.
                    maximum: 1024
                    minimum: 1
                    type: integer
                    default: 1
                  cores:
                    description: How many cores make up one `cpu` device.
                    maximum: 1024
                    minimum: 1
                    type: integer
                    default: 1
                  model:
                    maxLength: 63
                    minLength: 1
                    type: string
                    description: Only GPUs of this product, as the node's label spells it. Case, spaces
                      and hyphens don't matter.
                type: object
                x-kubernetes-validations:
                - fieldPath: .kind
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.kind) == has(oldSelf.kind) && (!has(self.kind) || self.kind == oldSelf.kind)
                - fieldPath: .cores
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.cores) == has(oldSelf.cores) && (!has(self.cores) || self.cores == oldSelf.cores)
                - fieldPath: .model
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.model) == has(oldSelf.model) && (!has(self.model) || self.model == oldSelf.model)
                - fieldPath: .cores
                  message: 'applies to cpu devices only; set kind: cpu, or remove it'
                  rule: '!has(self.cores) || self.cores == 1 || self.kind == ''cpu'''
                default: {}
              search:
                description: How candidates are chosen, and how many.
                properties:
                  strategy:
                    description: '`auto` is `evolutionary` for a TVM workload, which takes no other. Otherwise
                      it is `grid` if the budget covers the space, and `model` if not.'
                    enum:
                    - auto
                    - model
                    - random
                    - grid
                    - evolutionary
                    type: string
                    default: auto
                  maxTrials:
                    maximum: 10000000
                    minimum: 1
                    type: integer
                    description: 'The budget: distinct candidates to try, the untuned one included. If
                      absent, 100, or 20 for each of the `problems`. Raising it continues a finished run.'
                  maxDuration:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero with its unit, such as 500ms, 90s or 1h30m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                    description: End after this long. Only time with a live runner counts.
                  patience:
                    maximum: 10000000
                    minimum: 1
                    type: integer
                    description: End after this many trials without a gain.
                  target:
                    type: number
                    description: End once the objective is as good as this; in seconds for `time`.
                  warmStart:
                    description: Earlier runs in this namespace, from whose trials the `model` strategy
                      learns.
                    items:
                      maxLength: 253
                      minLength: 1
                      type: string
                    maxItems: 8
                    type: array
                  seed:
                    description: Seeds the search and the inputs.
                    minimum: 0
                    type: integer
                    default: 0
                type: object
                x-kubernetes-validations:
                - fieldPath: .strategy
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.strategy) == has(oldSelf.strategy) && (!has(self.strategy) || self.strategy
                    == oldSelf.strategy)
                - fieldPath: .seed
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.seed) == has(oldSelf.seed) && (!has(self.seed) || self.seed == oldSelf.seed)
                - fieldPath: .warmStart
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.warmStart) == has(oldSelf.warmStart) && (!has(self.warmStart) || self.warmStart
                    == oldSelf.warmStart)
                default: {}
              measurement:
                description: How each candidate is checked and timed.
                properties:
                  timeout:
                    description: The longest that one candidate may spend on the device.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero with its unit, such as 500ms, 90s or 1h30m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                    default: 60s
                  buildTimeout:
                    description: The longest that one candidate may take to build.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero with its unit, such as 500ms, 90s or 1h30m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                    default: 120s
                  precision:
                    description: Sampling stops when the median's 95% interval lies within this fraction
                      of it.
                    exclusiveMinimum: true
                    maximum: 1
                    type: number
                    minimum: 0
                    default: 0.02
                  maxSamples:
                    description: The most samples to take of one candidate.
                    maximum: 10000
                    minimum: 1
                    type: integer
                    default: 100
                  cache:
                    enum:
                    - cold
                    - warm
                    type: string
                    description: Whether the device's cache is flushed before each sample. If absent,
                      it is `cold` on a GPU, and `warm` on a CPU and for a Python function with no `triton`.
                  clock:
                    enum:
                    - device
                    - wall
                    type: string
                    description: '`device` leaves out the cost of launching. `wall` is the time until
                      the host has the end. If absent, it is `wall` for a command, and for a Python function
                      with no `triton`.'
                  warmup:
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero with its unit, such as 500ms, 90s or 1h30m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                    description: Run each candidate for this long before its first sample. If absent,
                      until it is steady.
                  finalists:
                    description: How many of the best candidates are timed again at the end, in turn.
                      0 skips that.
                    maximum: 16
                    minimum: 0
                    type: integer
                    default: 5
                  requireDevice:
                    description: Whether a candidate that never touched its GPU is `DeviceUnused`.
                    type: boolean
                    default: true
                  prune:
                    description: Stop timing a candidate once it is clearly worse than the best, and stop
                      a command that is doing worse than the median of earlier trials.
                    type: boolean
                    default: true
                  pruneAfter:
                    description: How many steps a command may take before it can be pruned.
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                    default: 5
                  rtol:
                    minimum: 0
                    type: number
                    description: Error allowed in each output, as a fraction of the right value. If absent,
                      it suits the type and the length of the sums.
                  atol:
                    minimum: 0
                    type: number
                    description: Error allowed in each output, added to `rtol`'s. If absent, chosen likewise.
                type: object
                x-kubernetes-validations:
                - fieldPath: .precision
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.precision) == has(oldSelf.precision) && (!has(self.precision) || self.precision
                    == oldSelf.precision)
                - fieldPath: .maxSamples
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.maxSamples) == has(oldSelf.maxSamples) && (!has(self.maxSamples) || self.maxSamples
                    == oldSelf.maxSamples)
                - fieldPath: .prune
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.prune) == has(oldSelf.prune) && (!has(self.prune) || self.prune == oldSelf.prune)
                - fieldPath: .pruneAfter
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.pruneAfter) == has(oldSelf.pruneAfter) && (!has(self.pruneAfter) || self.pruneAfter
                    == oldSelf.pruneAfter)
                - fieldPath: .rtol
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.rtol) == has(oldSelf.rtol) && (!has(self.rtol) || self.rtol == oldSelf.rtol)
                - fieldPath: .atol
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.atol) == has(oldSelf.atol) && (!has(self.atol) || self.atol == oldSelf.atol)
                - fieldPath: .cache
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.cache) == has(oldSelf.cache) && (!has(self.cache) || self.cache == oldSelf.cache)
                - fieldPath: .clock
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.clock) == has(oldSelf.clock) && (!has(self.clock) || self.clock == oldSelf.clock)
                - fieldPath: .warmup
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.warmup) == has(oldSelf.warmup) && (!has(self.warmup) || self.warmup ==
                    oldSelf.warmup)
                - fieldPath: .finalists
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.finalists) == has(oldSelf.finalists) && (!has(self.finalists) || self.finalists
                    == oldSelf.finalists)
                - fieldPath: .requireDevice
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.requireDevice) == has(oldSelf.requireDevice) && (!has(self.requireDevice)
                    || self.requireDevice == oldSelf.requireDevice)
                default: {}
              isolation:
                description: What to do about other users of the device.
                properties:
                  policy:
                    description: Under `Strict` a disturbed timing never counts. Under `Report` it counts,
                      labelled.
                    enum:
                    - Strict
                    - Report
                    type: string
                    default: Strict
                  timeout:
                    description: How long `Strict` waits for a quiet device.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time above zero with its unit, such as 500ms, 90s or 1h30m
                      rule: self.matches(r'^(([0-9]{1,6}(\.[0-9]+)?)(ms|s|m|h))+$') && duration(self)
                        > duration('0s')
                    default: 60s
                  allowMps:
                    type: boolean
                    description: Whether `Report` may use a GPU that is shared through MPS, where a candidate
                      that faults or hangs can end other clients' jobs. If absent, false.
                type: object
                x-kubernetes-validations:
                - fieldPath: .policy
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.policy) == has(oldSelf.policy) && (!has(self.policy) || self.policy ==
                    oldSelf.policy)
                - fieldPath: .allowMps
                  message: 'Strict never uses a shared GPU; set policy: Report too, or remove it'
                  rule: '!has(self.allowMps) || !self.allowMps || self.policy == ''Report'''
                default: {}
              files:
                description: 'Files for the workload: the text of each, by its relative path.'
                maxProperties: 256
                type: object
                additionalProperties:
                  type: string
              filesFrom:
                description: Further sources of files. They are read once, when the run starts.
                items:
                  description: Give one of `configMapRef` and `path`.
                  properties:
                    configMapRef:
                      description: A ConfigMap whose keys are file names. `isotune run` looks for it in
                        the manifest's file.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    path:
                      maxLength: 1024
                      minLength: 1
                      type: string
                      description: A glob of files beside the manifest, for `isotune run` and `isotune
                        submit`.
                  type: object
                  x-kubernetes-validations:
                  - message: a cluster can't read your disk; put the text in spec.files, or give a configMapRef
                    rule: has(self.configMapRef) && !has(self.path)
                maxItems: 32
                type: array
              runner:
                description: Settings for runner pods, over the chart's defaults. `isotune run` uses only
                  `env`.
                properties:
                  image:
                    maxLength: 1024
                    minLength: 1
                    type: string
                    description: The runner image, or one built on it.
                  resources:
                    description: CPU, memory and disk for each runner.
                    properties:
                      requests:
                        description: What the scheduler sets aside.
                        properties:
                          cpu:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Cores. Builders use them to compile in parallel.
                            x-kubernetes-int-or-string: true
                          memory:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Memory.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Temporary disk space.
                            x-kubernetes-int-or-string: true
                        type: object
                        default: {}
                      limits:
                        description: What a runner may use at most.
                        properties:
                          cpu:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Cores. Builders use them to compile in parallel.
                            x-kubernetes-int-or-string: true
                          memory:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Memory.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Temporary disk space.
                            x-kubernetes-int-or-string: true
                        type: object
                        default: {}
                    type: object
                  nodeSelector:
                    description: Labels that a runner's node must have.
                    maxProperties: 64
                    type: object
                    additionalProperties:
                      maxLength: 63
                      type: string
                  affinity:
                    type: object
                    description: Scheduling rules, as in a pod.
                    x-kubernetes-preserve-unknown-fields: true
                  tolerations:
                    description: Taints that runners accept, as in a pod. The GPU's own taint is always
                      accepted.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  runtimeClassName:
                    maxLength: 253
                    minLength: 1
                    type: string
                    description: The container runtime. Some clusters need `nvidia`.
                  priorityClassName:
                    maxLength: 253
                    minLength: 1
                    type: string
                    description: The pods' priority.
                  securityContext:
                    description: The IDs of the pods' user, as for files on a volume.
                    properties:
                      runAsUser:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        description: The user. If absent, the image's.
                      runAsGroup:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        description: Its primary group.
                      fsGroup:
                        maximum: 2147483647
                        minimum: 1
                        type: integer
                        description: The group that gets access to the volumes.
                    type: object
                  serviceAccountName:
                    maxLength: 253
                    minLength: 1
                    type: string
                    description: The pods' ServiceAccount, which must be among the chart's `allowedServiceAccounts`.
                      They get no token for the Kubernetes API.
                  env:
                    description: Environment variables for the runner, its builders and its worker.
                    items:
                      description: An environment variable, as in a pod.
                      properties:
                        name:
                          description: The variable's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[^=\x00]+$
                          type: string
                        value:
                          maxLength: 32768
                          pattern: ^[^\x00]*$
                          type: string
                          description: Its text.
                        valueFrom:
                          type: object
                          description: Where its text comes from, as in a pod. In a cluster only.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .name
                        message: NVIDIA_*, ISOTUNE_* and CUDA_VISIBLE_DEVICES decide which device a runner
                          holds; remove it
                        rule: '!self.name.matches(''^(NVIDIA_|ISOTUNE_|CUDA_VISIBLE_DEVICES$)'')'
                    maxItems: 128
                    type: array
                  volumes:
                    description: Volumes for the pods.
                    items:
                      description: A volume, as in a pod. Give one of its four sources.
                      properties:
                        name:
                          description: 'What `volumeMounts` calls it: lower-case letters, digits and hyphens.'
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        configMap:
                          type: object
                          description: A ConfigMap. Unlike one in `filesFrom`, it is not copied, so an
                            edit reaches the runners.
                          x-kubernetes-preserve-unknown-fields: true
                        secret:
                          type: object
                          description: A Secret in the run's namespace.
                          x-kubernetes-preserve-unknown-fields: true
                        emptyDir:
                          type: object
                          description: A folder that lasts as long as the pod.
                          x-kubernetes-preserve-unknown-fields: true
                        persistentVolumeClaim:
                          type: object
                          description: A claim in the run's namespace. Every runner mounts it.
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .name
                        message: names that start with isotune- are taken; choose another
                        rule: '!self.name.matches(''^isotune-'')'
                      - message: give exactly one of configMap, secret, emptyDir, persistentVolumeClaim
                        rule: '[has(self.configMap), has(self.secret), has(self.emptyDir), has(self.persistentVolumeClaim)].exists_one(given,
                          given)'
                    maxItems: 32
                    type: array
                  volumeMounts:
                    description: Where a runner sees them.
                    items:
                      description: Where a runner sees a volume.
                      properties:
                        name:
                          description: One of `volumes`.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        mountPath:
                          description: An absolute path. A mount at `/tmp` replaces the runner's own scratch
                            folder.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        subPath:
                          maxLength: 1024
                          minLength: 1
                          type: string
                          description: Mount only this path within the volume.
                        readOnly:
                          type: boolean
                          description: Whether writing is refused.
                      required:
                      - name
                      - mountPath
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .name
                        message: names that start with isotune- are taken; choose another
                        rule: '!self.name.matches(''^isotune-'')'
                      - fieldPath: .mountPath
                        message: must be an absolute path with no . or .., and not in /run or /var/run
                        rule: '!self.mountPath.matches(''^[^/]|^/$|//|/[.][.]?(/|$)|^(/var)?/run(/|$)'')'
                    maxItems: 32
                    type: array
                  imagePullSecrets:
                    description: Secrets with which to pull the image.
                    items:
                      description: An object in the run's namespace.
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          minLength: 1
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                  labels:
                    description: Labels for the Job and its pods.
                    maxProperties: 64
                    type: object
                    additionalProperties:
                      maxLength: 63
                      type: string
                  annotations:
                    description: Annotations for the pods. The Job gets Kueue's too.
                    maxProperties: 64
                    type: object
                    additionalProperties:
                      type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .image
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.image) == has(oldSelf.image) && (!has(self.image) || self.image == oldSelf.image)
                - fieldPath: .env
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.env) == has(oldSelf.env) && (!has(self.env) || self.env == oldSelf.env)
                - fieldPath: .volumes
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.volumes) == has(oldSelf.volumes) && (!has(self.volumes) || self.volumes
                    == oldSelf.volumes)
                - fieldPath: .volumeMounts
                  message: defines the measurement, so it can't change; make a new run under another name
                  rule: has(self.volumeMounts) == has(oldSelf.volumeMounts) && (!has(self.volumeMounts)
                    || self.volumeMounts == oldSelf.volumeMounts)
                - fieldPath: .labels
                  message: keys that start with isotune.dev/ belong to isotune; remove them
                  rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''isotune.dev/''))'
                - fieldPath: .labels
                  message: keys that start with app.kubernetes.io/managed-by belong to isotune; remove
                    them
                  rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''app.kubernetes.io/managed-by''))'
                - fieldPath: .labels
                  message: keys that start with app.kubernetes.io/component belong to isotune; remove
                    them
                  rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''app.kubernetes.io/component''))'
                - fieldPath: .labels
                  message: keys that start with azure.workload.identity/ would bring a service account's
                    token; remove them
                  rule: '!has(self.labels) || self.labels.all(key, !key.startsWith(''azure.workload.identity/''))'
                - fieldPath: .annotations
                  message: keys that start with isotune.dev/ belong to isotune; remove them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''isotune.dev/''))'
                - fieldPath: .annotations
                  message: keys that start with cdi.k8s.io/ would bring more devices; remove them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''cdi.k8s.io/''))'
                - fieldPath: .annotations
                  message: keys that start with nvidia.cdi.k8s.io/ would bring more devices; remove them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''nvidia.cdi.k8s.io/''))'
                - fieldPath: .annotations
                  message: keys that start with devices.gke.io/ would bring more devices; remove them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''devices.gke.io/''))'
                - fieldPath: .annotations
                  message: keys that start with io.kubernetes.cri-o. would bring the host's devices; remove
                    them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''io.kubernetes.cri-o.''))'
                - fieldPath: .annotations
                  message: keys that start with container.apparmor.security.beta.kubernetes.io/ would
                    loosen the container; remove them
                  rule: '!has(self.annotations) || self.annotations.all(key, !key.startsWith(''container.apparmor.security.beta.kubernetes.io/''))'
                default: {}
              builders:
                description: Pods with no GPU that compile for the run's runners. `isotune run` starts
                  none.
                properties:
                  count:
                    description: How many pods. It may change while the run goes on.
                    maximum: 256
                    minimum: 0
                    type: integer
                  resources:
                    description: CPU, memory and disk for each. It builds on each of its cores. If absent,
                      the chart's values for runners.
                    properties:
                      requests:
                        description: What the scheduler sets aside.
                        properties:
                          cpu:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Cores. Builders use them to compile in parallel.
                            x-kubernetes-int-or-string: true
                          memory:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Memory.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Temporary disk space.
                            x-kubernetes-int-or-string: true
                        type: object
                        default: {}
                      limits:
                        description: What a runner may use at most.
                        properties:
                          cpu:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Cores. Builders use them to compile in parallel.
                            x-kubernetes-int-or-string: true
                          memory:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Memory.
                            x-kubernetes-int-or-string: true
                          ephemeral-storage:
                            pattern: ^[0-9]+(\.[0-9]+)?(m|k|[KMGTPE]i|[MGTPE]|[eE][0-9]{1,2})?$
                            description: Temporary disk space.
                            x-kubernetes-int-or-string: true
                        type: object
                        default: {}
                    type: object
                  nodeSelector:
                    description: Labels that a builder's node must have.
                    maxProperties: 64
                    type: object
                    additionalProperties:
                      maxLength: 63
                      type: string
                  tolerations:
                    description: Taints that builders accept, as in a pod.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 64
                    type: array
                  affinity:
                    type: object
                    description: Scheduling rules, as in a pod.
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - count
                type: object
              suspend:
                description: While true, the run holds no device, and keeps its trials. `isotune run`
                  refuses it.
                type: boolean
                default: false
              activeDeadlineSeconds:
                maximum: 2147483647
                minimum: 1
                type: integer
                description: Fail if not finished this long after being created, resumed or continued.
                  Queueing counts.
              ttlSecondsAfterFinished:
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Delete the TuningRun this long after it succeeds or fails. Local runs are
                  always kept.
            required:
            - workload
            type: object
            x-kubernetes-validations:
            - fieldPath: .workload
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.workload) == has(oldSelf.workload) && (!has(self.workload) || self.workload
                == oldSelf.workload)
            - fieldPath: .space
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.space) == has(oldSelf.space) && (!has(self.space) || self.space == oldSelf.space)
            - fieldPath: .problems
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.problems) == has(oldSelf.problems) && (!has(self.problems) || self.problems
                == oldSelf.problems)
            - fieldPath: .objective
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.objective) == has(oldSelf.objective) && (!has(self.objective) || self.objective
                == oldSelf.objective)
            - fieldPath: .metrics
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.metrics) == has(oldSelf.metrics) && (!has(self.metrics) || self.metrics ==
                oldSelf.metrics)
            - fieldPath: .files
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.files) == has(oldSelf.files) && (!has(self.files) || self.files == oldSelf.files)
            - fieldPath: .filesFrom
              message: defines the measurement, so it can't change; make a new run under another name
              rule: has(self.filesFrom) == has(oldSelf.filesFrom) && (!has(self.filesFrom) || self.filesFrom
                == oldSelf.filesFrom)
          status:
            description: How the run is going, and what it found.
            properties:
              phase:
                description: Pending, Running, Suspended, Succeeded or Failed.
                enum:
                - Pending
                - Running
                - Suspended
                - Succeeded
                - Failed
                type: string
              observedGeneration:
                description: The generation of the spec that this describes.
                type: integer
              conditions:
                description: Scheduled, Isolated, Complete, Failed, Reconciling and Stalled, each with
                  its reason.
                items:
                  description: One aspect of the run's state.
                  properties:
                    type:
                      description: Scheduled, Isolated, Complete or Failed; or, for kstatus, Reconciling
                        or Stalled.
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                      type: string
                    reason:
                      description: Why, in one word for programs.
                      type: string
                    message:
                      description: Why, and what to do.
                      type: string
                    lastTransitionTime:
                      description: When `status` last changed.
                      format: date-time
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this describes.
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  - observedGeneration
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
              trials:
                description: How many candidates have been tried.
                properties:
                  total:
                    description: All trials, whatever their outcome.
                    type: integer
                  byOutcome:
                    description: Trials for each outcome that has occurred.
                    type: object
                    additionalProperties:
                      type: integer
                  byVerdict:
                    description: Trials that were timed, for each verdict of isolation that has occurred.
                    type: object
                    additionalProperties:
                      type: integer
                type: object
              best:
                description: The winner of the finals. Before them, the best so far whose output was right.
                properties:
                  trial:
                    description: The trial's number.
                    type: integer
                  value:
                    description: The objective. For `time`, the median of its samples.
                    type: number
                  low:
                    type: number
                    description: The lower end of the median's 95% interval.
                  high:
                    type: number
                    description: The upper end of the median's 95% interval.
                  parameters:
                    description: Its choices.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  metric:
                    description: The objective's name.
                    type: string
                  unit:
                    description: 'The unit of `value`, `low` and `high`: `s` for `time`, `J` for `energy`,
                      else empty.'
                    type: string
                  display:
                    description: '`value`, rounded for people.'
                    type: string
                  speedup:
                    type: number
                    description: The baseline's time over this one's, where the objective is a timing.
                required:
                - trial
                - value
                - metric
                - unit
                - display
                type: object
              baseline:
                description: What speedups are given against.
                properties:
                  trial:
                    description: The trial's number.
                    type: integer
                  value:
                    description: The objective. For `time`, the median of its samples.
                    type: number
                  low:
                    type: number
                    description: The lower end of the median's 95% interval.
                  high:
                    type: number
                    description: The upper end of the median's 95% interval.
                  source:
                    description: 'Default: the default configuration, or TVM''s untuned schedule. Given:
                      the workload''s `baseline`, which is trial 0 and outside the budget.'
                    enum:
                    - Default
                    - Given
                    type: string
                  standIn:
                    description: True if the default failed, so that the first candidate that worked stands
                      in.
                    type: boolean
                required:
                - trial
                - value
                type: object
              finalists:
                description: The best candidates, timed again in turn at the end; the winner first.
                items:
                  description: One of the best candidates, with its numbers from the finals.
                  properties:
                    trial:
                      description: The trial's number.
                      type: integer
                    value:
                      description: The objective. For `time`, the median of its samples.
                      type: number
                    low:
                      type: number
                      description: The lower end of the median's 95% interval.
                    high:
                      type: number
                      description: The upper end of the median's 95% interval.
                    parameters:
                      description: Its choices.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    metric:
                      description: The objective's name.
                      type: string
                    unit:
                      description: 'The unit of `value`, `low` and `high`: `s` for `time`, `J` for `energy`,
                        else empty.'
                      type: string
                    display:
                      description: '`value`, rounded for people.'
                      type: string
                    speedup:
                      type: number
                      description: The baseline's time over this one's, where the objective is a timing.
                    tiedWithBest:
                      description: True of the winner, and of each that the finals could not tell from
                        it.
                      type: boolean
                  required:
                  - trial
                  - value
                  - metric
                  - unit
                  - display
                  - tiedWithBest
                  type: object
                type: array
              table:
                description: In a run with `problems`, this takes the place of `best`, `baseline` and
                  `finalists`.
                properties:
                  problems:
                    description: How many problems the run has.
                    type: integer
                  tuned:
                    description: Those that have a configuration that works.
                    type: integer
                  configurations:
                    description: How many different ones the table names.
                    type: integer
                  speedup:
                    type: number
                    description: The weighted geometric mean of the rows' speedups, where the objective
                      is a timing.
                  coverCost:
                    type: number
                    description: 'With `maxConfigurations`, how much worse the table is than one with
                      no limit: 0.02 is 2%.'
                required:
                - problems
                - tuned
                - configurations
                type: object
              model:
                description: The whole model's latency, once a run of `workload.tvm.model` has succeeded.
                properties:
                  value:
                    description: 'Its latency: the median time of one inference.'
                    type: number
                  low:
                    type: number
                    description: The lower end of the median's 95% interval.
                  high:
                    type: number
                    description: The upper end of the median's 95% interval.
                  untuned:
                    type: number
                    description: The latency with each subgraph's default schedule, timed by turns with
                      it.
                  onnxruntime:
                    description: onnxruntime's latency, on the same cores. Beside a GPU, that is on its
                      host's CPU.
                    type: number
                  isolation:
                    description: 'The guard''s verdict on `value`: Clean, Disturbed or Unverified.'
                    enum:
                    - Clean
                    - Disturbed
                    - Unverified
                    type: string
                  digest:
                    description: The SHA-256 of the model's file and its external data, one after another.
                    type: string
                  untunable:
                    description: The subgraphs for which TVM has no other schedule than their default.
                    items:
                      type: string
                    type: array
                  unscheduled:
                    description: Those for which no schedule worked, so that they run as their loops are
                      written.
                    items:
                      type: string
                    type: array
                required:
                - value
                - onnxruntime
                - isolation
                - digest
                type: object
              checkedAgainst:
                enum:
                - NumPy
                - Unscheduled
                - Expect
                - Check
                - Reference
                - Baseline
                - Default
                - Nothing
                type: string
                description: What every candidate's output is compared with.
              warnings:
                description: What may make the result mean less than it seems to.
                items:
                  type: string
                type: array
              advice:
                description: How the run could go faster. It casts no doubt on the result.
                items:
                  type: string
                type: array
              builders:
                type: integer
                description: How many builder pods are running. Present if the run asks for any.
              timeSpent:
                description: Where the time went, in seconds, summed over all runners. The stages overlap.
                properties:
                  total:
                    description: Holding a device, from the runner's start.
                    minimum: 0
                    type: number
                  starting:
                    description: Loading the workload, making its inputs and opening the device.
                    minimum: 0
                    type: number
                  searching:
                    description: Choosing candidates.
                    minimum: 0
                    type: number
                  building:
                    description: With at least one build under way.
                    minimum: 0
                    type: number
                  compiling:
                    description: The seconds of all builds added up, in runners and in builder pods.
                    minimum: 0
                    type: number
                  timing:
                    description: With a candidate on the device, the finals included.
                    minimum: 0
                    type: number
                  starved:
                    description: With the device idle while a build or the search was under way.
                    minimum: 0
                    type: number
                type: object
              deviceBusy:
                type: number
                description: '`timeSpent.timing` over `timeSpent.total`: from 0 to 1.'
              packing:
                description: Whether sharing a device paid. Present if any trial did.
                properties:
                  trials:
                    description: Measured trials that shared their device.
                    type: integer
                  throughputGain:
                    type: number
                    description: Their rate over that of measured trials that ran alone. Above 1, packing
                      helped.
                required:
                - trials
                type: object
              devices:
                description: The devices that have worked for this run; the latest 32 if there were more.
                items:
                  description: A device that has worked for this run.
                  properties:
                    id:
                      description: A GPU's UUID, or the host and cores that make up a CPU device.
                      type: string
                    kind:
                      description: How the device is driven. `replay` is a recording of one.
                      enum:
                      - cuda
                      - opencl
                      - cpu
                      - replay
                      type: string
                    model:
                      description: The product name, as its driver gives it.
                      type: string
                    driver:
                      type: string
                      description: The driver's version.
                    architecture:
                      type: string
                      description: What CUDA source is compiled for, such as `sm_90a`.
                    smCount:
                      type: integer
                      description: 'A CUDA device''s multiprocessors: `SM_COUNT` in expressions.'
                    maxSharedMemory:
                      type: integer
                      description: 'The bytes of shared memory that one of its blocks may have: `MAX_SHARED_MEMORY`.'
                    node:
                      type: string
                      description: The machine that has it.
                    pod:
                      type: string
                      description: The last pod that held it.
                    trials:
                      description: How many trials it made.
                      type: integer
                    byVerdict:
                      description: Those that were timed, for each verdict of isolation that has occurred.
                      type: object
                      additionalProperties:
                        type: integer
                    busy:
                      type: number
                      description: The share, from 0 to 1, of the time that this run held it with a candidate
                        on it.
                    waitingForQuiet:
                      type: boolean
                      description: Present and true while its runner waits for other users to leave it.
                  required:
                  - id
                  - kind
                  - model
                  - trials
                  type: object
                type: array
              versions:
                description: 'What made the numbers: the versions of isotune, compilers and libraries,
                  the compilers'' variables, and by its path a digest of each header, program or module
                  from outside the run.'
                type: object
                additionalProperties:
                  type: string
              startTime:
                format: date-time
                type: string
                description: When the first runner started.
              completionTime:
                format: date-time
                type: string
                description: When the run ended.
              results:
                description: Where `isotune trials` reads this run's trials.
                properties:
                  namespace:
                    description: The operator's namespace.
                    type: string
                  service:
                    description: The operator's Service.
                    type: string
                  key:
                    description: Whoever has this may read the trials.
                    type: string
                required:
                - namespace
                - service
                - key
                type: object
            type: object
            default:
              observedGeneration: 0
