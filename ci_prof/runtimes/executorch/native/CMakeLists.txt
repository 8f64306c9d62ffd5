# Builds a bundle's programs, and ExecuTorch's own executor_runner, against a checkout of ExecuTorch.
# ../sources.py drives it. Everything that belongs in the bundle lands in bundle/ of the build folder.

cmake_minimum_required(VERSION 3.24)
project(ci_prof_runner C CXX ASM)

include(../../../runners/native/programs.cmake)

# So that the same sources give the same bytes from any folder, which is how a check knows that nothing changed.
get_filename_component(beside_checkout "${CI_PROF_CHECKOUT}" DIRECTORY)
foreach(mapping "${beside_checkout}=sources" "${CMAKE_BINARY_DIR}=build")
  add_compile_options("-ffile-prefix-map=${mapping}")
endforeach()
if(ANDROID)
  # XNNPACK's log would go to logcat.
  add_compile_definitions(XNN_LOG_TO_STDIO=1)
endif()

add_subdirectory("${CI_PROF_CHECKOUT}" executorch)
# ExecuTorch lists this library whenever its operators for language models are on, and builds it only with libtorch.
# An empty target of that name would break its install rules.
if(NOT TARGET custom_ops_aot_lib)
  get_property(kernels TARGET executorch_kernels PROPERTY INTERFACE_LINK_LIBRARIES)
  list(REMOVE_ITEM kernels custom_ops_aot_lib)
  set_property(TARGET executorch_kernels PROPERTY INTERFACE_LINK_LIBRARIES ${kernels})
endif()
add_compile_definitions(C10_USING_CUSTOM_GENERATED_MACROS ET_EVENT_TRACER_ENABLED)
set(libraries executorch executorch_backends executorch_extensions executorch_kernels extension_threadpool etdump flatccrt)

# A delegate registers itself, so nothing refers to it and the linker would leave it out.
set(number 0)
foreach(folder IN LISTS CI_PROF_DELEGATES)
  math(EXPR number "${number} + 1")
  add_subdirectory("${folder}" "delegate${number}")
  get_directory_property(targets DIRECTORY "${folder}" BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    if(type STREQUAL "STATIC_LIBRARY")
      target_compile_options(${target} PRIVATE "-ffile-prefix-map=${folder}=delegate${number}")
      list(APPEND delegates "$<LINK_LIBRARY:WHOLE_ARCHIVE,${target}>")
    endif()
  endforeach()
endforeach()
# Operators and delegates of the user's, as sources or libraries, and ExecuTorch's own for language models.
foreach(file IN LISTS CI_PROF_LINK)
  if(file MATCHES "\\.a$")
    list(APPEND delegates "$<LINK_LIBRARY:WHOLE_ARCHIVE,${file}>")
  elseif(file MATCHES "\\.dylib$")
    list(APPEND delegates "${file}")
  elseif(file MATCHES "\\.so[.0-9]*$")
    # It is in the bundle already. Linking it by its path could write that path into the program.
    get_filename_component(name "${file}" NAME)
    list(APPEND delegates -Wl,--no-as-needed -Lbundle "-l:${name}")
  else()
    math(EXPR number "${number} + 1")
    get_filename_component(folder "${file}" DIRECTORY)
    add_library(linked${number} STATIC "${file}")
    target_compile_options(linked${number} PRIVATE "-ffile-prefix-map=${folder}=linked")
    target_link_libraries(linked${number} PRIVATE executorch)
    list(APPEND delegates "$<LINK_LIBRARY:WHOLE_ARCHIVE,linked${number}>")
  endif()
endforeach()
set_property(TARGET executor_runner APPEND PROPERTY LINK_LIBRARIES ${delegates})

if(TARGET custom_ops)
  list(APPEND delegates "$<LINK_LIBRARY:WHOLE_ARCHIVE,custom_ops>")
endif()

add_program(runner "${native}/runner.cpp" executorch.cpp)
target_link_libraries(runner PRIVATE ${libraries} ${delegates})
set_target_properties(executor_runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${bundle}")

# Built second, once the kernels are known and listed in kernels/.
if(CI_PROF_OBSERVER)
  add_program(observer observer.cpp executorch.cpp)
  # A relative path lets ccache serve one build folder from another.
  target_compile_options(observer PRIVATE -Ikernels)
  # With LINKER: this becomes two words, and Clang's driver then reads the file itself.
  target_link_options(observer PRIVATE "-Wl,@kernels/wrap.txt")
  target_link_libraries(observer PRIVATE ${libraries} ${delegates})
endif()
