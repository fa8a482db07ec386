cmake_minimum_required(VERSION 3.20)
file(STRINGS pyproject.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(pedra_fast VERSION ${version} LANGUAGES CXX)

option(PEDRA_WERROR "Treat warnings as errors" OFF)
set(PEDRA_SANITIZERS "" CACHE STRING "For -fsanitize=, such as address,undefined")

if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR WIN32)
  message(FATAL_ERROR "pedra_fast needs GCC or Clang on a POSIX system. On Windows, use WSL.")
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Without contraction into FMA, every SIMD variant rounds alike.
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=off -fno-math-errno)
if(PEDRA_WERROR)
  add_compile_options(-Werror)
endif()
if(PEDRA_SANITIZERS)
  add_compile_options(-fsanitize=${PEDRA_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${PEDRA_SANITIZERS})
endif()

find_package(Threads REQUIRED)
file(GLOB core_sources CONFIGURE_DEPENDS csrc/cpu/*.cpp)
add_library(pedra_core STATIC ${core_sources})
add_library(pedra::core ALIAS pedra_core)
set_target_properties(pedra_core PROPERTIES EXPORT_NAME core)
target_include_directories(pedra_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/csrc/cpu>)
target_link_libraries(pedra_core PUBLIC Threads::Threads)

function(add_simd_variant name)
  add_library(pedra_${name} OBJECT csrc/cpu/simd/variant.cpp)
  target_compile_definitions(pedra_${name} PRIVATE PEDRA_VARIANT_TABLE=${name}_loops
                                                   PEDRA_VARIANT_NAME="${name}")
  target_compile_options(pedra_${name} PRIVATE ${ARGN})
  target_sources(pedra_core PRIVATE $<TARGET_OBJECTS:pedra_${name}>)
endfunction()

add_simd_variant(baseline)
# The compiler's target decides, which in a cross build is not this machine.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" PEDRA_TARGETS_X86_64)
if(PEDRA_TARGETS_X86_64)
  add_simd_variant(avx2 -mavx2)
  target_compile_definitions(pedra_core PRIVATE PEDRA_HAS_AVX2)
endif()

if(SKBUILD)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(pybind11 CONFIG REQUIRED)
  file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)
  # No link-time optimisation: it could move code between the SIMD variants.
  pybind11_add_module(_core NO_EXTRAS ${binding_sources})
  set_target_properties(_core PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(_core PRIVATE pedra_core)
  target_compile_definitions(
    _core PRIVATE PEDRA_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
                  PEDRA_SANITIZERS="${PEDRA_SANITIZERS}")
  install(TARGETS _core DESTINATION pedra_fast)
  # CuPy compiles these where they are used.
  install(DIRECTORY csrc/math csrc/cuda DESTINATION pedra_fast/csrc)
else()
  include(CMakePackageConfigHelpers)
  include(GNUInstallDirs)
  set(headers ${CMAKE_INSTALL_INCLUDEDIR}/pedra)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/pedra)
  install(TARGETS pedra_core EXPORT pedraTargets INCLUDES DESTINATION ${headers})
  install(FILES csrc/cpu/pedra.h DESTINATION ${headers})
  install(EXPORT pedraTargets NAMESPACE pedra:: DESTINATION ${package})
  write_basic_package_version_file(pedraConfigVersion.cmake COMPATIBILITY SameMajorVersion)
  install(FILES cmake/pedraConfig.cmake ${PROJECT_BINARY_DIR}/pedraConfigVersion.cmake
          DESTINATION ${package})
endif()
