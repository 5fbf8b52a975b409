flamekit_library(flamekit_core
  arena.c
  base64.c
  buffer.c
  decoder_compressed.c
  decoder_text.c
  descriptor.c
  diag.c
  error.c
  heap.c
  input.c
  intmap.c
  lines.c
  memory.c
  names.c
  option_completion.c
  option_files.c
  option_help.c
  option_index.c
  options.c
  output.c
  process.c
  profile.c
  profile_merge.c
  self.c
  span.c
  staged_file.c
  task.c
  text.c
  timeline.c
  tree.c
  weight.c
)
target_link_libraries(flamekit_core
  PUBLIC Threads::Threads m
  PRIVATE PkgConfig::zlib PkgConfig::libzstd)
set_property(SOURCE self.c PROPERTY COMPILE_DEFINITIONS
  FLAMEKIT_VERSION="${PROJECT_VERSION}" FLAMEKIT_BIN_TO_MODULES="${FLAMEKIT_BIN_TO_MODULES}")
