# Run as a wheel is installed into its staging folder: makes its libraries independent of the process's.
set(prefix $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX})
set(bundled ${prefix}/lib/safecuda)

function(patch file)
  execute_process(COMMAND "@SAFECUDA_PATCHELF@" ${ARGN} ${file} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

# A wheel holds no links, so each library takes the name by which it is loaded. A process must have one
# unwinder, which every system has.
file(GLOB libraries ${bundled}/*)
foreach(library IN LISTS libraries)
  if(IS_SYMLINK ${library} OR library MATCHES "/libgcc_s[^/]*$")
    file(REMOVE ${library})
    list(REMOVE_ITEM libraries ${library})
  endif()
endforeach()
foreach(library IN LISTS libraries)
  execute_process(COMMAND "@SAFECUDA_PATCHELF@" --print-soname ${library} OUTPUT_VARIABLE soname
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND "@CMAKE_STRIP@" --strip-unneeded ${library} COMMAND_ERROR_IS_FATAL ANY)
  file(RENAME ${library} ${bundled}/${soname})
endforeach()

# NumPy or PyTorch may already have loaded an older libstdc++, and two that share symbols corrupt each other's
# locales. So the bundled one gets a name of its own, and so does each of its symbols.
set(private_name libstdc++-safecuda.so.6)
set(renames "@CMAKE_CURRENT_BINARY_DIR@/renames.txt")
if(EXISTS ${bundled}/libstdc++.so.6)
  file(RENAME ${bundled}/libstdc++.so.6 ${bundled}/${private_name})
  patch(${bundled}/${private_name} --set-soname ${private_name})
  execute_process(COMMAND "@CMAKE_NM@" --dynamic --defined-only ${bundled}/${private_name} OUTPUT_VARIABLE table
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " _[A-Za-z0-9_]+" symbols "${table}")
  list(REMOVE_DUPLICATES symbols)
  list(TRANSFORM symbols REPLACE "^ (.+)$" "\\1 safecuda\\1\n")
  file(WRITE ${renames} ${symbols})
endif()

# The runtime library is for users' own programs, and has its libstdc++ inside.
file(GLOB binaries ${prefix}/_native*.so ${prefix}/bin/* ${prefix}/lib/libsafecuda.so ${bundled}/*)
foreach(binary IN LISTS binaries)
  if(EXISTS ${bundled}/${private_name})
    patch(${binary} --rename-dynamic-symbols ${renames})
    patch(${binary} --replace-needed libstdc++.so.6 ${private_name})
  endif()
  cmake_path(GET binary PARENT_PATH folder)
  file(RELATIVE_PATH to_lib ${folder} ${prefix}/lib)
  patch(${binary} --force-rpath --set-rpath "$ORIGIN/${to_lib}:$ORIGIN/${to_lib}/safecuda")
endforeach()
patch(${prefix}/lib/libsafecuda_runtime.so --force-rpath --set-rpath "$ORIGIN/safecuda")
