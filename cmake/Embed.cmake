# Writes the bytes of FILES to OUTPUT as C character constants. See flamekit_embed().
set(bytes "")
foreach(file IN LISTS FILES)
  file(READ ${file} hex HEX)
  string(APPEND bytes "${hex}")
endforeach()
string(REGEX REPLACE "(..)" "'\\\\x\\1',\n" bytes "${bytes}")
file(WRITE ${OUTPUT} "${bytes}")
