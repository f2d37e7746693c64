-- For wrk: posts BODY, each time with a new idempotency key, and ends with one line of JSON.
wrk.method = "POST"
wrk.body = os.getenv("BODY")
wrk.headers["Content-Type"] = "application/json"

local sent, run = 0, os.getenv("RUN")

function request()
  sent = sent + 1
  wrk.headers["Idempotency-Key"] = string.format("%08x-%s-%d", math.random(2 ^ 30), run, sent)
  return wrk.format()
end

function done(summary, latency)
  local e = summary.errors
  print(string.format(
    '{"calls": %d, "seconds": %f, "failed": %d, "median_ms": %f, "p99_ms": %f}',
    summary.requests, summary.duration / 1e6, e.connect + e.read + e.write + e.status + e.timeout,
    latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
