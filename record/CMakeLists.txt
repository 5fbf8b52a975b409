flamekit_library(flamekit_record
  address_space.c
  arch.c
  arch_aarch64.c
  arch_x86_64.c
  call_repair.c
  cfi_compile.c
  cfi_step.c
  cfi_table.c
  descendants.c
  event.c
  event_queue.c
  heap_advice.c
  heap_ledger.c
  heap_reader.c
  launch.c
  naming.c
  perf_command.c
  perf_data_encode.c
  perf_data_file.c
  perf_data_info.c
  perf_data_mark.c
  perf_data_read.c
  perf_data_records.c
  perf_data_selection.c
  perf_data_write.c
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
  source_heap.c
  source_perf_events.c
  source_ptrace.c
  source_root.c
  stack_builder.c
  stack_pages.c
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
  PRIVATE m PkgConfig::libdw PkgConfig::libelf PkgConfig::libzstd)

flamekit_program(stackrecord stackrecord_main.c flamekit_record)

flamekit_module(flamekit-heap
  heap_runtime/marks.c
  heap_runtime/own_stack.c
  heap_runtime/preload.c
  heap_runtime/sampler.c
  heap_runtime/writer.c
)
# Lazy binding would enter the loader, and use kilobytes of stack, from inside malloc.
target_link_options(flamekit-heap PRIVATE LINKER:-z,now)
target_compile_options(flamekit-heap PRIVATE -fasynchronous-unwind-tables -fno-builtin)
target_link_libraries(flamekit-heap PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
add_dependencies(flamekit_record flamekit-heap)
