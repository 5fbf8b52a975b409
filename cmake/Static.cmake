# -DFLAMEKIT_STATIC=ON: the two programs carry the modules that they load into a target, in the
# table self_carried_modules of core/base/self.c.
get_property(runtimes GLOBAL PROPERTY FLAMEKIT_RUNTIMES)
set(text "#include \"core/base/self.h\"\n")
set(rows "")
set(files "")
foreach(runtime IN LISTS runtimes)
  target_link_options(${runtime} PRIVATE LINKER:--strip-debug)
  string(MAKE_C_IDENTIFIER ${runtime} symbol)
  get_target_property(folder ${runtime} LIBRARY_OUTPUT_DIRECTORY)
  get_filename_component(file ${folder}/lib${runtime}.so ABSOLUTE)
  list(APPEND files ${file})
  string(APPEND text
    "extern const char ${symbol}[], ${symbol}_end[];\n"
    "__asm__(\".pushsection .rodata\\n${symbol}: .incbin \\\"${file}\\\"\\n\"\n"
    "\t\"${symbol}_end:\\n.popsection\");\n")
  string(APPEND rows "\t{\"lib${runtime}.so\", ${symbol}, ${symbol}_end},\n")
endforeach()
set(source ${PROJECT_BINARY_DIR}/generated/carried_modules.c)
file(GENERATE OUTPUT ${source}
  CONTENT "${text}const struct self_module self_carried_modules[] = {\n${rows}\t{0},\n};\n")

add_library(flamekit_carried OBJECT ${source})
set_property(SOURCE ${source} PROPERTY OBJECT_DEPENDS ${files})
add_dependencies(flamekit_carried ${runtimes})
foreach(program IN LISTS FLAMEKIT_STATIC_PROGRAMS)
  target_link_libraries(${program} PRIVATE flamekit_carried)
  target_link_options(${program} PRIVATE -static LINKER:--gc-sections)
endforeach()
