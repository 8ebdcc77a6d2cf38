// HIP's functions for streams, events and graphs.
#include <utility>

#include "hip/state.h"

using namespace emu;
using namespace emu::hip;

namespace {

constexpr unsigned kNonBlocking = 1, kDisableTiming = 2;
constexpr int kRelaxedCapture = 2;

void wait_for_stream(State& s, void* handle) {
  const Stream& stream = s.stream(handle);
  if (stream.capture) {
    stream.capture->spoiled = true;
    fail(Status::StreamCaptureUnsupported, "a stream cannot be waited for while it is being captured");
  }
  s.synchronize(stream.device);
}

}  // namespace

EMU_API int hipStreamCreateWithFlags(void** handle, unsigned flags) {
  return call([&](State& s) {
    if (flags > kNonBlocking) fail(Status::InvalidValue, "there are no stream flags ", flags);
    required(handle) = s.streams.add(std::make_shared<Stream>(Stream{s.current_ordinal(), flags == 0, nullptr}));
  });
}

EMU_API int hipStreamCreate(void** handle) { return hipStreamCreateWithFlags(handle, 0); }

EMU_API int hipStreamDestroy(void* handle) {
  return call([&](State& s) {
    if (address_of(handle) <= 2) fail(Status::InvalidHandle, "a default stream cannot be destroyed");
    s.streams.remove(handle);
  });
}

EMU_API int hipStreamGetDevice(void* handle, int* ordinal) {
  return call([&](State& s) {
    if (address_of(handle) == 1) fail(Status::ContextIsDestroyed, "HIP refuses the legacy stream here, or crashes");
    required(ordinal) = s.stream(handle).device;
  });
}

EMU_API int hipStreamSynchronize(void* handle) {
  return call([&](State& s) { wait_for_stream(s, handle); });
}

EMU_API int hipStreamQuery(void* handle) { return hipStreamSynchronize(handle); }

// Waiting for an event of a capture joins that capture.
EMU_API int hipStreamWaitEvent(void* handle, void* event, unsigned flags) {
  return call([&](State& s) {
    if (flags != 0) fail(Status::InvalidValue, "the flags of hipStreamWaitEvent must be 0");
    Stream& stream = s.stream(handle);
    if (const auto capture = s.events.at(event)->capture.lock(); capture && address_of(handle) > 2)
      stream.capture = capture;
  });
}

EMU_API int hipEventCreateWithFlags(void** handle, unsigned flags) {
  return call([&](State& s) {
    required(handle) =
        s.events.add(std::make_shared<Event>(Event{s.current_ordinal(), !(flags & kDisableTiming), {}, {}}));
  });
}

EMU_API int hipEventCreate(void** handle) { return hipEventCreateWithFlags(handle, 0); }

EMU_API int hipEventDestroy(void* handle) {
  return call([&](State& s) { s.events.remove(handle); });
}

EMU_API int hipEventRecord(void* handle, void* stream_handle) {
  return call([&](State& s) {
    Event& event = *s.events.at(handle);
    const Stream& stream = s.stream(stream_handle);
    if (event.device != stream.device) {
      fail(Status::InvalidHandle, "the event belongs to device ", event.device, ", and the stream to device ",
           stream.device);
    }
    event.capture = stream.capture;
    if (!stream.capture) event.time = std::chrono::steady_clock::now();
  });
}

EMU_API int hipEventSynchronize(void* handle) {
  return call([&](State& s) { s.synchronize(s.events.at(handle)->device); });
}

EMU_API int hipEventQuery(void* handle) { return hipEventSynchronize(handle); }

// This is the host's time.
EMU_API int hipEventElapsedTime(float* milliseconds, void* start_handle, void* end_handle) {
  return call([&](State& s) {
    const Event &start = *s.events.at(start_handle), &end = *s.events.at(end_handle);
    if (!start.time || !end.time || !start.timed || !end.timed || start.device != end.device) {
      fail(Status::InvalidHandle, "both events must be recorded, with timing, on one device");
    }
    required(milliseconds) = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  });
}

EMU_API int hipStreamBeginCapture(void* handle, int mode) {
  return call([&](State& s) {
    if (address_of(handle) <= 2) fail(Status::StreamCaptureUnsupported, "a default stream cannot be captured");
    if (mode < 0 || mode > kRelaxedCapture) fail(Status::InvalidValue, "there is no capture mode ", mode);
    Stream& stream = s.stream(handle);
    if (stream.capture) fail(Status::IllegalState, "the stream is being captured already");
    stream.capture = std::make_shared<Capture>(Capture{{}, mode == kRelaxedCapture, false, handle});
  });
}

EMU_API int hipStreamIsCapturing(void* handle, int* status) {
  return call([&](State& s) {
    const Capture* capture = s.stream(handle).capture.get();
    required(status) = !capture ? 0 : capture->spoiled ? 2 : 1;
  });
}

EMU_API int hipStreamEndCapture(void* handle, void** graph) {
  return call([&](State& s) {
    required(graph) = nullptr;
    const std::shared_ptr<Capture> capture = s.stream(handle).capture;
    if (!capture || capture->origin != handle) fail(Status::IllegalState, "no capture began on this stream");
    for (const auto& [unused, stream] : s.streams.objects) {
      if (stream->capture == capture) stream->capture.reset();
    }
    if (capture->spoiled) fail(Status::StreamCaptureInvalidated, "an earlier error spoiled the capture");
    *graph = s.graphs.add(std::make_shared<Graph>(std::move(capture->graph)));
  });
}

EMU_API int hipGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long) {
  return call([&](State& s) { required(executable) = s.graphs.add(s.graphs.at(graph)); });
}

EMU_API int hipGraphInstantiate(void** executable, void* graph, void**, char*, size_t) {
  return hipGraphInstantiateWithFlags(executable, graph, 0);
}

EMU_API int hipGraphLaunch(void* executable, void* stream) {
  return call([&](State& s) {
    s.submit(stream, [graph = s.graphs.at(executable)] {
      for (const Work& node : graph->nodes) node();
    });
  });
}

EMU_API int hipGraphDestroy(void* graph) {
  return call([&](State& s) { s.graphs.remove(graph); });
}

EMU_API int hipGraphExecDestroy(void* executable) { return hipGraphDestroy(executable); }
