flamekit_library(flamekit_record
  address_space.c
  arch.c
  arch_aarch64.c
  arch_x86_64.c
  cfi.c
  cfi_step.c
  event.c
  event_queue.c
  launch.c
  naming.c
  perf_decode.c
  perf_names.c
  perf_plan.c
  perf_rings.c
  pipeline.c
  procfs.c
  quality.c
  record.c
  record_options.c
  recording.c
  root_helper.c
  session.c
  snapshot.c
  source.c
  source_perf_events.c
  source_ptrace.c
  source_root.c
  stack_builder.c
  summary.c
  tasks.c
  to_profile.c
  to_script.c
  tracer.c
  transfer.c
  unwind.c
  unwind_rules.c
  wait_probe.c
  watch.c
  worker.c
)
target_link_libraries(flamekit_record
  PUBLIC flamekit_symbols
  PRIVATE PkgConfig::libdw PkgConfig::libelf)

flamekit_program(stackrecord stackrecord_main.c flamekit_record)
