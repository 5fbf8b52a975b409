# Asks each of PROGRAMS in BIN for its manual page and completions, and stores them below SHARE.
function(describe program path)
  get_filename_component(folder ${SHARE}/${path} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  execute_process(COMMAND ${EMULATOR} ${BIN}/${program} ${ARGN}
    OUTPUT_FILE ${SHARE}/${path} RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${program} ${ARGN} failed: ${status}")
  endif()
endfunction()

file(REMOVE_RECURSE ${SHARE})
foreach(program IN LISTS PROGRAMS)
  describe(${program} man/man1/${program}.1 --man)
  describe(${program} bash-completion/completions/${program} --completions bash)
  describe(${program} zsh/site-functions/_${program} --completions zsh)
  describe(${program} fish/vendor_completions.d/${program}.fish --completions fish)
endforeach()
file(TOUCH ${SHARE}/stamp)
