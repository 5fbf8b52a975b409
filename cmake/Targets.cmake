# The kinds of target that the folders define.

# The build tree has the shape of an installed one, so programs find their modules in either.
set(FLAMEKIT_MODULE_DIR ${CMAKE_INSTALL_LIBDIR}/flamekit)
file(RELATIVE_PATH FLAMEKIT_BIN_TO_MODULES
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/flamekit)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wvla
  -Wno-missing-field-initializers -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)
add_link_options(LINKER:--as-needed)
if(FLAMEKIT_STATIC)
  add_compile_definitions(FLAMEKIT_STATIC)
  add_compile_options(-ffunction-sections -fdata-sections)
endif()
if(FLAMEKIT_WERROR)
  add_compile_options(-Werror)
endif()

# flamekit_library(NAME [FOLDERS SUBFOLDER...] [LOADED SUBFOLDER...]): the static library of this
# folder and its subfolders, each of which uses only those before it. The programs' *_main.c are
# left out, and so are the LOADED subfolders, which become modules.
function(flamekit_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDERS;LOADED")
  set(patterns *.c)
  foreach(folder IN LISTS arg_FOLDERS)
    if(NOT folder IN_LIST arg_LOADED)
      list(APPEND patterns ${folder}/*.c)
    endif()
  endforeach()
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  list(FILTER sources EXCLUDE REGEX "_main\\.c$")
  add_library(${name} STATIC ${sources})
  if(FLAMEKIT_SANITIZE)
    target_compile_options(${name} PUBLIC
      -fsanitize=${FLAMEKIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${name} PUBLIC -fsanitize=${FLAMEKIT_SANITIZE})
  endif()
  if(FLAMEKIT_LIBFUZZER)
    target_compile_options(${name} PUBLIC -fsanitize=fuzzer-no-link)
    target_link_options(${name} PUBLIC -fsanitize=fuzzer-no-link)
  endif()
endfunction()

# flamekit_program(NAME SOURCE LIBRARY): a program in bin/.
function(flamekit_program name source library)
  if(FLAMEKIT_STATIC AND NOT name IN_LIST FLAMEKIT_STATIC_PROGRAMS)
    return()
  endif()
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  install(TARGETS ${name})
  set_property(GLOBAL APPEND PROPERTY FLAMEKIT_PROGRAM_TARGETS ${name})
  set_property(GLOBAL APPEND PROPERTY FLAMEKIT_PROGRAMS ${name})
endfunction()

# flamekit_alias(NAME PROGRAM): another name for a program that looks at its argv[0].
function(flamekit_alias name program)
  if(FLAMEKIT_STATIC)
    return()
  endif()
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/bin/${name} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/bin/${name} TYPE BIN)
  set_property(GLOBAL APPEND PROPERTY FLAMEKIT_PROGRAMS ${name})
endfunction()

# flamekit_module(NAME FOLDER...): libNAME.so, to be preloaded or opened at run time, and found
# with self_module_path(). It is never sanitized, since it may be loaded into any program.
function(flamekit_module name)
  list(TRANSFORM ARGN APPEND /*.c OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} MODULE ${sources})
  set_target_properties(${name} PROPERTIES
    C_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin/${FLAMEKIT_BIN_TO_MODULES})
  if(FLAMEKIT_STATIC)
    set_property(GLOBAL APPEND PROPERTY FLAMEKIT_RUNTIMES ${name})
  else()
    install(TARGETS ${name} DESTINATION ${FLAMEKIT_MODULE_DIR})
  endif()
endfunction()

# flamekit_embed(TARGET NAME FILE...): generates NAME.inc, the files' bytes one after another as
# a string literal:  static const char script[] = {  #include "NAME.inc"  };
function(flamekit_embed target name)
  set(output ${PROJECT_BINARY_DIR}/generated/${name}.inc)
  set(files "")
  foreach(file IN LISTS ARGN)
    get_filename_component(file ${file} ABSOLUTE)
    list(APPEND files ${file})
  endforeach()
  add_custom_command(OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=${output}
      -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${files} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
