# Writes the text of `--version` to OUTPUT, and leaves that file alone if it would be the same.
set(git git -C ${CMAKE_CURRENT_LIST_DIR})
execute_process(COMMAND ${git} describe --always --abbrev=12 --exclude=* "--dirty=, modified"
                OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT "\"tidegate ${VERSION} (commit ${commit})\"\n")
