# Builds a bundle's programs, and ExecuTorch's own executor_runner, against a checkout of ExecuTorch.
# runners/source_build.py drives it. Everything that belongs in the bundle lands in bundle/ of the build folder.

cmake_minimum_required(VERSION 3.24)
project(ci_prof_runner C CXX ASM)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
if(APPLE)
  set(CMAKE_INSTALL_RPATH "@loader_path")
else()
  set(CMAKE_INSTALL_RPATH "$ORIGIN")
  add_link_options("LINKER:--disable-new-dtags")
endif()
set(bundle "${CMAKE_BINARY_DIR}/bundle")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${bundle}")

# So that the same sources give the same bytes from any folder, which is how a check knows that nothing changed.
get_filename_component(beside_checkout "${CI_PROF_CHECKOUT}" DIRECTORY)
foreach(mapping "${beside_checkout}=sources" "${CMAKE_SOURCE_DIR}=native" "${CMAKE_BINARY_DIR}=build")
  add_compile_options("-ffile-prefix-map=${mapping}")
endforeach()
if(ANDROID)
  # XNNPACK's log would go to logcat.
  add_compile_definitions(XNN_LOG_TO_STDIO=1)
endif()

add_subdirectory("${CI_PROF_CHECKOUT}" executorch)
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
set_property(TARGET executor_runner APPEND PROPERTY LINK_LIBRARIES ${delegates})

add_executable(conductor conductor.cpp)
add_executable(runner runner.cpp executorch.cpp support.cpp isa.cpp)
target_link_libraries(runner PRIVATE ${libraries} ${delegates} ${CMAKE_DL_LIBS})
set_target_properties(conductor runner executor_runner PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${bundle}")

# Built second, once the kernels are known and listed in kernels/.
if(CI_PROF_OBSERVER)
  add_executable(observer observer.cpp executorch.cpp support.cpp isa.cpp)
  target_include_directories(observer PRIVATE "${CMAKE_BINARY_DIR}/kernels")
  target_link_options(observer PRIVATE "LINKER:@kernels/wrap.txt")
  target_link_libraries(observer PRIVATE ${libraries} ${delegates} ${CMAKE_DL_LIBS})
  set_target_properties(observer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${bundle}")
endif()
